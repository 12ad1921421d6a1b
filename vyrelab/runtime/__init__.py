"""Devices, buffers, caches, timing and the reference interpreter. Only this package imports wgpu."""
