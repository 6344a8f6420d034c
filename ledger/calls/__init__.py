"""The call state machine: one accepted request, at most one attempt that may take effect."""
