"""Reads the samples of `--data`, in a process of Halfwise's own environment. Nothing here imports PyTorch."""
