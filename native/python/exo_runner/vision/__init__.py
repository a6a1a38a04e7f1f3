"""Lets a language model read images. Only `tower` and `families` need the packages for vision."""
