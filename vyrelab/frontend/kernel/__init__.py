"""`@kernel`: the compiler from a Python function to a Program."""
