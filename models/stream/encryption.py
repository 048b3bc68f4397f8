"""Encrypts the texts and embeddings of serialized batches, which reach shard logs, checkpoints and temporary files.

The key is process-wide, so that no caller can omit it. It is random until a process sets its consumer group's.
"""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_KEY_BITS = 256
_NONCE_BYTES = 12


def generate_key() -> bytes:
    return AESGCM.generate_key(_KEY_BITS)


_cipher = AESGCM(generate_key())


def set_key(key: bytes) -> None:
    global _cipher
    _cipher = AESGCM(key)


def encrypt(plaintext: memoryview) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + _cipher.encrypt(nonce, plaintext, None)


def decrypt(encrypted: memoryview) -> bytes | None:
    """Return None if `encrypted` was written under another key."""
    try:
        return _cipher.decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], None)
    except InvalidTag:
        return None
