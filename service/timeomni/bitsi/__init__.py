"""Bi-TSI: numbers to a period-folded image, and back."""
