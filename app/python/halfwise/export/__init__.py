"""Writes the program that the engine ran as a .pt2 file for stock PyTorch."""
