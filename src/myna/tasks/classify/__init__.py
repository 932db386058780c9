"""Classification: one label for each photo."""
