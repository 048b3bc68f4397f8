"""Keeps URLs out of logs and errors. The libraries' own messages quote hosts, tokens and passwords."""

import logging
import re
import warnings
from collections.abc import Iterable
from urllib.parse import unquote

_LIBRARY_LOGGERS = ("apprise", "oauthlib", "requests", "requests_oauthlib", "urllib3")
_HTTP_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")
_SMTP_STATUS = re.compile(r"Socket Exception: .*?\(([45]\d\d), b['\"]")
_REASONS_BY_PHRASE = {
    "certificate verify failed": "its TLS certificate is not trusted",
    "[ssl": "the TLS handshake failed",
    "starttls": "it does not offer STARTTLS",
    "timed out": "it did not answer in time",
    "connection refused": "it refused the connection",
    "failed to resolve": "its host name does not resolve",
    "name or service not known": "its host name does not resolve",
    "connection error": "the connection failed",
}
_WORD = re.compile(r"\w+")
_QUOTED_VALUE = re.compile(r""" ?[("'].*[)"']""", re.DOTALL)
_SCHEME_OR_OPTION_NAME = re.compile(r"^\w+://|[?&]\w+=")


def silence_library_logs() -> None:
    """Apprise's records still reach the result of each call, from which `describe_failure` takes the reason."""
    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).propagate = False
        logging.getLogger(name).handlers = [logging.NullHandler()]
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    warnings.filterwarnings("ignore", module="urllib3")


def describe_failure(log_messages: Iterable[str]) -> str:
    """Return a fixed phrase for Apprise's `log_messages`, of which only a status code is copied."""
    text = "\n".join(log_messages)
    if match := _HTTP_STATUS.search(text):
        return f"it answered with HTTP status {match[1]}"
    if match := _SMTP_STATUS.search(text):
        return f"it answered with SMTP status {match[1]}"
    reasons = (reason for phrase, reason in _REASONS_BY_PHRASE.items() if phrase in text.lower())
    return next(reasons, "it did not accept the notification")


def redact_error(message: str, url: str) -> str:
    """Remove quoted values from `message`, then any word of `url` that remains.

    >>> redact_error("The region (mars) of key2 is invalid.", "pagerduty://key1@key2?region=mars")
    'The region of *** is invalid'
    """
    values = _SCHEME_OR_OPTION_NAME.sub(" ", url)
    secret_words = set(_WORD.findall(f"{values} {unquote(values)}"))
    unquoted_message = _QUOTED_VALUE.sub("", message).rstrip(".")
    return _WORD.sub(lambda match: "***" if match[0] in secret_words else match[0], unquoted_message)
