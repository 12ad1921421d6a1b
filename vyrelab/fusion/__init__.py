"""Which nodes share a kernel, why the others do not, and what each decision costs."""
