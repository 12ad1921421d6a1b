"""Schedules, the two back ends that run and time them, and devices. Only this package imports wgpu."""
