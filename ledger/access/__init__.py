"""Who may do what: organizations, applications, keys, provider accounts and holds."""
