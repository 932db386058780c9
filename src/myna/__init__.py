"""Myna trains neural networks that know how sure they are."""
