"""Guided lessons and example data sets, which drive the real window."""
