"""Handwriting in images: decoding, binarization, layout analysis and recognition."""
