"""A user's name as the value of the owner label."""

import re
from hashlib import blake2s

_VALID = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_LONGEST_STEM = 50


def owner_label_for(user: str) -> str:
    """The name itself if it is a valid value. Otherwise a hash keeps unlike names apart."""
    if _VALID.fullmatch(user):
        return user
    stem = re.sub(r"[^A-Za-z0-9.-]", "_", user)[-_LONGEST_STEM:].lstrip("_.-")
    return f"{stem or 'user'}-{blake2s(user.encode(), digest_size=6).hexdigest()}"
