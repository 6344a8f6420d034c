"""The agent API, under /api/v1."""

from blueprints.agents import inbound, routes
from blueprints.agents.routing import blueprint

__all__ = ["blueprint", "inbound", "routes"]
