"""Does the jobs that the command line and the window send to Python."""
