"""A load test that checks every answer. Run it with `make loadtest`."""
