"""Importable without the registry's client, which is slow to load."""

from driftwire.models.errors import DriftwireError


class RegistryUnavailableError(DriftwireError):
    """The registry cannot be reached or refuses this client, which says nothing about any record."""
