"""The gateway API: what an application key can call."""
