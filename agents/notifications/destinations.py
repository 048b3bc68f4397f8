"""The destinations that `DRIFTWIRE_NOTIFY` names. Apprise is imported only if there is one."""

import logging
from collections.abc import Iterator

lazy from apprise import NotifyBase

from driftwire.agents.notifications.paging import Notification
from driftwire.agents.notifications.urls import compute_fingerprint, list_urls
from driftwire.agents.settings import Settings
from driftwire.models.errors import DriftwireError
lazy from driftwire.agents.notifications.plugins import call_plugin, create_plugins

log = logging.getLogger(__name__)


class Destination:
    """A URL, or one of its recipients. `id` and `name` reveal nothing of it but the service."""

    def __init__(self, destination_id: str, name: str, plugin: NotifyBase) -> None:
        self.id = destination_id  # `service/recipient number:fingerprint`, whatever the URL's position
        self.name = name
        self._plugin = plugin

    @property
    def service(self) -> str:
        return _get_service_name(self._plugin)

    def send_notification(self, notification: Notification) -> str | None:
        """Make one attempt, which blocks, and return the reason if it failed. Calls must not overlap."""
        result = call_plugin(self._plugin, notification)
        if result.is_partial:
            log.warning("%s refused some addresses of an email. A retry would repeat it to the others.", self.name)
        return result.failure


def load_destinations(settings: Settings) -> list[Destination]:
    """Raise `DriftwireError` if a URL is invalid. This sends nothing."""
    destinations: dict[str, Destination] = {}
    for position, url in enumerate(list_urls(settings), 1):
        try:
            for destination in _create_destinations(url, position, settings.kafka.topic_prefix):
                destinations.setdefault(destination.id, destination)
        except DriftwireError as error:
            raise DriftwireError(f"URL {position} in DRIFTWIRE_NOTIFY is wrong: {error}") from None
    return list(destinations.values())


def _create_destinations(url: str, position: int, salt: str) -> Iterator[Destination]:
    plugins = create_plugins(url)
    for number, plugin in enumerate(plugins, 1):
        service = _get_service_name(plugin)
        name = f"URL {position} ({service}, recipient {number})" if len(plugins) > 1 else f"URL {position} ({service})"
        yield Destination(f"{service}/{number}:{compute_fingerprint(url, salt)}", name, plugin)


def _get_service_name(plugin: NotifyBase) -> str:
    return type(plugin).__name__.removeprefix("Notify").lower()
