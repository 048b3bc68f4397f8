"""Splits `DRIFTWIRE_NOTIFY` into URLs, and identifies a URL without revealing it."""

import hashlib
import re
from functools import cache

from driftwire.agents.settings import Settings

_SEPARATOR = re.compile(r"[,;]*\s[\s,;]*|[,;]+(?=[A-Za-z0-9]+://)")  # any other comma belongs to a URL, as in `to=a,b`
_SCRYPT_COST = {"n": 2**14, "r": 8, "p": 1}  # the scrypt paper's parameters for interactive logins
_FINGERPRINT_BYTES = 6


def list_urls(settings: Settings) -> list[str]:
    value = settings.notifications.notify
    text = value if isinstance(value, str) else " ".join(value)
    return [url for url in _SEPARATOR.split(f" {text} ") if url]


@cache
def compute_fingerprint(secret: str, salt: str) -> str:
    """The hash is slow, because the result is stored and a URL may hold a guessable password."""
    encoded_secret = secret.encode(errors="surrogateescape")
    return hashlib.scrypt(encoded_secret, salt=salt.encode(), dklen=_FINGERPRINT_BYTES, **_SCRYPT_COST).hex()


def list_fingerprints(settings: Settings) -> list[str]:
    """The result is the same for any order of the URLs."""
    return sorted({compute_fingerprint(url, settings.kafka.topic_prefix) for url in list_urls(settings)})
