"""Plots that the tabs share. They paint themselves, and take their colours from the theme as they do."""
