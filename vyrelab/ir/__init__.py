"""Kernel IR, array operations and program graphs: immutable data with its checks and its text and JSON forms."""
