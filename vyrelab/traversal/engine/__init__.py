"""The tuned BFS: its WGSL kernels, and the schedules that run them."""
