"""Serves the models that reduce texts to vectors or to scores, and generate nothing."""
