"""Runs the user's model in eager PyTorch: applies a plan to it, times it, and sets up repeatable passes."""
