"""Constrained decoding, for response schemas and tool calls."""
