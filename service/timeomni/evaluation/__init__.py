"""Measuring a served model on the user's own tables."""
