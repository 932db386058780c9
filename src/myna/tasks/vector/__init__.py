"""What classification and regression share: one answer for each example, from one vector of features."""
