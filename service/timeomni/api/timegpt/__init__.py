"""The routes that the `nixtla` client calls, translated onto our own requests and replies."""
