"""Planning: a pure function from a request and a tree to steps."""
