"""Inputs, page objects and assertions that several test modules share."""
