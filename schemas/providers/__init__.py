"""Each provider's request fields and credentials."""
