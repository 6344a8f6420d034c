"""Shapes for the wire, for providers' requests and for settings; error codes."""
