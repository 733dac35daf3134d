"""Writes the program that the engine ran as a .pt2 or .onnx file, and checks any export by loading it."""
