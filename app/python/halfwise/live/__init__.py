"""Runs the user's model in eager PyTorch: applies a plan to it, verifies a run against it, and times it."""
