"""Writes a model's recorded traces, its weights and its batches as a capture."""
