"""Agents, and the inputs that they accept once and hand to a consumer."""
