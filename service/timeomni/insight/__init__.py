"""What is measured from a series, and the words that report it."""
