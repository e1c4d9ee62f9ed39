"""Planning: an analysis and a request in, the output's timing and F0 out."""
