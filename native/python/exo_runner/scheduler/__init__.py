"""Decides what each step holds. It does no I/O, and knows no engine."""
