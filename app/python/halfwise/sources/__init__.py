"""Builds a model and its batches from a source: a Python function, or a model of timm or Hugging Face."""
