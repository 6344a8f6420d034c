"""SQL, Redis, sealing and the clock."""
