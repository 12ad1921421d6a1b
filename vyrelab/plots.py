"""Matplotlib plots of profiles, comparisons and searches. Each returns its axes."""

from vyrelab.render.plots import frontier, kernel_times, roofline, speedups, sweep

__all__ = ["frontier", "kernel_times", "roofline", "speedups", "sweep"]
