"""The Python side of the probe, which runs inside the process of a watched program."""
