"""Ways to write a ProgramGraph: the NumPy tracer, @kernel and GraphBuilder."""
