"""The Python interface: `myna.train`, `myna.load`, `myna.audit` and the `Model` that users hold."""
