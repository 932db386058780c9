"""Tables: reading their cells, and the numbers, dates and targets in them."""
