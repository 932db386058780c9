"""The few calls that wire the layers together. `myna.train` and `myna.load` are their public names."""
