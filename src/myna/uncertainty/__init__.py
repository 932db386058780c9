"""How far a model can be believed. Arrays in, arrays out; only NumPy."""
