"""Runs the live model under a plan and as the reference on all the data. The client sums the samples' figures up."""
