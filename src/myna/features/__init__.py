"""Featurizers: from a data set's inputs to what learners take. They own every decision about how inputs are read."""
