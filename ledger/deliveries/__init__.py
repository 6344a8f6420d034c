"""Outgoing webhooks: who is told, the outbox, and each attempt."""
