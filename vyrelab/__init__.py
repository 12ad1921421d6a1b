"""GPU kernel fusion and graph reachability, in a notebook."""
