"""Graphs in CSR form, their readers, and BFS on a device."""
