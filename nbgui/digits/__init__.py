"""Handwriting recognition: strokes and images, the digit models and their training. This package does not use Qt."""
