"""The models. Nothing outside this package knows which one is running."""
