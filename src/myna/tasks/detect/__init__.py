"""Detection: a box and a calibrated score for each object."""
