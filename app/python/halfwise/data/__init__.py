"""A model's inputs: batches, data loaders, arrays from files, and the built-in samples."""
