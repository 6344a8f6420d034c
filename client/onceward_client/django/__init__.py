"""Django's mail, sent through the gateway: `EMAIL_BACKEND = "onceward_client.django.EmailBackend"`."""

from onceward_client.django.backend import EmailBackend

__all__ = ["EmailBackend"]
