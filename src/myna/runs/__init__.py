"""Files: the run folder, its formats, and predictions on disk."""
