"""Creates and calls Apprise's plugins. Import this lazily, since it imports Apprise."""

import logging
from typing import NamedTuple

from apprise import Apprise, AppriseAsset, LogCapture, NotifyBase
from apprise.exception import AppriseImproperlyConfigured
from apprise.plugins.email import NotifyEmail
from apprise.plugins.slack import NotifySlack

from driftwire.agents.notifications.paging import Notification
from driftwire.agents.notifications.redaction import describe_failure, redact_error, silence_library_logs
from driftwire.agents.notifications.services import prepare_content
from driftwire.models.errors import DriftwireError

_MIN_READ_TIMEOUT_SECONDS = 15  # chosen by hand: with Apprise's 4, every retry to a slow receiver is a duplicate
_RECIPIENT_ATTRIBUTES: dict[type, str] = {NotifyEmail: "targets", NotifySlack: "channels"}
_PARTIAL_DELIVERY_PREFIX = "SMTP recipient "  # of Apprise's warning that the server took only some of the addresses
_DROPPED_RECIPIENT_PHRASE = "Dropped invalid"  # of its warning that it ignores part of a URL
_ASSET = AppriseAsset(
    app_id="driftwire",
    app_desc="driftwire",
    image_url_mask="",  # no icons from Apprise's site
    image_url_logo="",
    http_redirects=False,  # a redirect turns a POST into a GET, whose success would hide the loss
    # With these two, a call runs in the caller's thread, and not in a pool that a slow destination could fill.
    async_mode=False,
    service_timeout=0,
)


class CallResult(NamedTuple):
    failure: str | None = None  # the reason
    is_partial: bool = False  # an email reached only some of its addresses


def create_plugins(url: str) -> list[NotifyBase]:
    """Return one for each recipient, so that a retry for one does not repeat the message to another."""
    silence_library_logs()
    plugin = _create_plugin(url)
    if (attribute := _RECIPIENT_ATTRIBUTES.get(type(plugin))) is None:
        return [plugin]
    plugins = []
    for recipient in getattr(plugin, attribute):
        plugins.append(_create_plugin(url))
        setattr(plugins[-1], attribute, [recipient])
    if not plugins:
        raise DriftwireError("it has no valid recipient")
    return plugins


def call_plugin(plugin: NotifyBase, notification: Notification) -> CallResult:
    content = prepare_content(plugin, notification)
    with Apprise(plugin, asset=_ASSET).notify(**content._asdict(), log_level=logging.DEBUG) as result:
        if result:
            return CallResult()
        # The other debug records quote the notification, and so users' text.
        messages = [
            each.message for each in result.logs() if each.level != "DEBUG" or each.message.startswith("Socket")
        ]
    if any(message.startswith(_PARTIAL_DELIVERY_PREFIX) for message in messages):
        return CallResult(is_partial=True)
    return CallResult(describe_failure(messages))


def _create_plugin(url: str) -> NotifyBase:
    if "://" not in url:
        raise DriftwireError("it has no scheme, such as slack://; within a URL, write a space as %20")
    try:
        with LogCapture(level=logging.WARNING) as warnings:  # type: ignore[no-untyped-call]
            plugin = Apprise.instantiate(url, asset=_ASSET, suppress_exceptions=False)
            has_dropped_recipient = _DROPPED_RECIPIENT_PHRASE in warnings.getvalue()
    except AppriseImproperlyConfigured as error:
        raise DriftwireError(redact_error(str(error), url)) from None
    except Exception as error:  # a plugin may raise anything, with a message that quotes the URL
        raise DriftwireError(f"Apprise cannot load it ({type(error).__name__})") from None
    if plugin is None:
        if url.lower().startswith(("http://", "https://")):
            raise DriftwireError("it is no known service's webhook; for your own, write jsons:// (HTTPS) or json://")
        raise DriftwireError("its scheme is not an available Apprise service, or its host or port is malformed")
    if has_dropped_recipient:
        raise DriftwireError("one of its recipients is not a valid address")
    plugin.socket_read_timeout = max(plugin.socket_read_timeout, _MIN_READ_TIMEOUT_SECONDS)
    plugin.retry, plugin.optional = 0, False  # the outbox retries, and must learn of every failure
    return plugin
