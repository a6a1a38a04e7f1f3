"""Parses an answer incrementally into reasoning, text and tool calls."""
