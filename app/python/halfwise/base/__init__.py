"""What every other subpackage uses: dtypes, a model's state and wrappers, and places in the user's code."""
