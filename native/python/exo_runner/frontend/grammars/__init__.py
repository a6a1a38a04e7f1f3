"""Holds an answer to a schema, or to the calls that a request allows, while it is sampled."""
