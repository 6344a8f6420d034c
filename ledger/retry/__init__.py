"""Keys, fingerprints, claims and the policy table."""
