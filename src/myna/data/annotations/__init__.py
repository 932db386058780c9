"""Boxes, outlines and masks, whatever format they came in."""
