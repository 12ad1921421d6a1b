"""vyre's traversal primitives: their launch plans, their programs, and searches made of them."""
