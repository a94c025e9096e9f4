"""HTTP: schemas, routes, errors and access."""
