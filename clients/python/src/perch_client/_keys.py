"""Idempotency keys."""

import hashlib
import json
import re
import uuid


def key_for(*parts: str | int) -> str:
    """A valid key that is the same for the same parts, in every process and release.

    Parts may have any length and any characters. Different parts give different keys, even where
    joining them would not: ("a-b", "c") and ("a", "b-c").
    """
    if not parts or not all(isinstance(part, str | int) for part in parts):
        raise TypeError("key_for takes one or more strings and integers")
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", "-".join(map(str, parts)))[:80]
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
    return f"{readable}-{digest}".lstrip("-")


def random_key() -> str:
    return uuid.uuid4().hex
