"""Adapts a notification to each service, through the options of its Apprise plugin."""

import re
from typing import NamedTuple

import msgspec
from apprise import NotifyBase, NotifyFormat, NotifyType
from apprise.conversion import text_to_markdown
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction
from apprise.plugins.slack import NotifySlack, SlackMode
from apprise.plugins.workflows import NotifyWorkflows

from driftwire.agents.notifications.messages import Message, build_message
from driftwire.agents.notifications.paging import Notification

# Chat services find these even in plain text: @everyone and its like, and Discord's <@123>.
_MENTION_START = re.compile(r"@(?=everyone|here|channel|all\b)|(?<=<)@", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


class Content(NamedTuple):
    """The fields are the keyword arguments of `Apprise.notify`."""

    title: str
    body: str
    notify_type: NotifyType
    body_format: NotifyFormat = NotifyFormat.TEXT  # which Apprise escapes for the service's own markup


def prepare_content(plugin: NotifyBase, notification: Notification) -> Content:
    """This also sets those of `plugin`'s options that differ between notifications."""
    message, notify_type = build_message(notification), _get_notify_type(notification)
    match plugin:
        case NotifyPagerDuty():
            _set_pagerduty_options(plugin, notification, message)
            return Content("", f"{message.title}. {message.sentence}", notify_type)
        case NotifyJSON():
            plugin.payload_extras |= msgspec.to_builtins(notification)
        case NotifyEmail():
            # Mail clients would decode an RFC 2047 encoded word in the subject.
            message = message._replace(title=message.title.replace("=?", f"={_ZERO_WIDTH_SPACE}?"))
        case NotifyWorkflows():  # Teams makes only Markdown links clickable
            title, *lines = map(text_to_markdown, (message.title, message.sentence, *message.details))
            body = "\n\n".join([*lines, f"[Open the dashboard]({message.link})"])
            return Content(title, body, notify_type, NotifyFormat.MARKDOWN)
        case NotifySlack(mode=SlackMode.WORKFLOW | SlackMode.WORKFLOW_TRIGGER):  # Apprise escapes only the body
            return Content("", _break_mentions(f"{message.title}\n{_format_body(message)}"), notify_type)
        case _:
            return Content(_break_mentions(message.title), _break_mentions(_format_body(message)), notify_type)
    return Content(message.title, _format_body(message), notify_type)


def _get_notify_type(notification: Notification) -> NotifyType:
    """Apprise derives a message's colour, and PagerDuty's severity, from this."""
    if notification.change == "resolved":
        return NotifyType.SUCCESS
    return NotifyType.FAILURE if notification.alert.data.severity == "critical" else NotifyType.WARNING


def _set_pagerduty_options(plugin: NotifyPagerDuty, notification: Notification, message: Message) -> None:
    data = notification.alert.data
    plugin.action = PagerDutyAction.MAP  # a resolve for `NotifyType.SUCCESS`, and otherwise a trigger
    plugin.dedup = notification.page
    plugin.click = message.link
    plugin.details |= {"incident": data.incident, "onset": data.onset, "link": message.link}
    for name, value in (("source", "driftwire"), ("component", "monitor")):
        if getattr(plugin, name) == plugin.template_tokens[name]["default"]:
            setattr(plugin, name, value)


def _format_body(message: Message) -> str:
    return "\n".join([message.sentence, *message.details, message.link])


def _break_mentions(text: str) -> str:
    return _MENTION_START.sub(f"@{_ZERO_WIDTH_SPACE}", text)
