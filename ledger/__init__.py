"""Durable state and the rules for changing it."""
