"""What users send: the time axis, tables, and the cycles found in a series."""
