"""The panels package."""
