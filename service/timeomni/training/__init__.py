"""Synthetic series, the samples made from them, and the trainer."""
