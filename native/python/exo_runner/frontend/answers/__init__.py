"""Reads an answer as it is written: its reasoning, its text and its tool calls."""
