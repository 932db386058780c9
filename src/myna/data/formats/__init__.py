"""A reader for each layout of files. Each gives a `Dataset`."""
