"""Serves a BERT-family encoder, which turns texts into vectors and generates nothing."""
