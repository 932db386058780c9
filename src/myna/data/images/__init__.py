"""Photos: opening, decoding and comparing them."""
