"""The providers' own send paths, for their official SDKs."""

from blueprints.gateway.sdk.routes import blueprint

__all__ = ["blueprint"]
