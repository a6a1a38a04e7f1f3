"""Typed messages between node and runner and between ranks, and what an engine has to offer."""
