"""Times the gateway as its users run it. docs/performance.md gives the method and the figures."""
