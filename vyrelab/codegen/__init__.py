"""From array operations to a Program, and from a Program to WGSL."""
