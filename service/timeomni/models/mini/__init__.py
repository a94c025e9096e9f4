"""The built-in model: the same method at one pixel per step, small enough for any CPU."""
