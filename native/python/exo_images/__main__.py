"""Starts as any runner does."""

from exo_runner.__main__ import main

main("exo_images")
