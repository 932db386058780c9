"""Files in, one typed Dataset out: a reader for each format, image decoding and splits."""
