"""Backbones, the feature cache and the run folder."""
