"""One package for each task. Each gives a head, targets, a loss, decoding and metrics."""
