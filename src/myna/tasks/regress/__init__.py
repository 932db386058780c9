"""Regression: a number for each example, with its error bar."""
