"""From a request to its answer: tasks, the four stages, the worker loop and the two brokers."""
