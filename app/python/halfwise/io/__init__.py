"""Reads and writes files: checkpoints, plans, captures, the hub's files and the cache. No code in a file runs."""
