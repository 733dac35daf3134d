"""Traces a model with torch.export, and writes the traces, weights and batches as a capture."""
