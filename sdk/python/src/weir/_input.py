"""Checks of what callers pass in. Nothing that fails here reaches the stream."""

import re
from collections.abc import Collection, Iterable

from .errors import WeirError

MAX_TEXT = 1024
MAX_CHECKS = 64
MAX_COUNT = 10**12
MAX_WAIT_MS = 24 * 3_600_000
DEFAULT_PORT = 50051

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")


def invalid(message: str) -> WeirError:
    return WeirError("invalid-argument", message)


def quote(value: object) -> str:
    """Users' text as it should stand in a message: escaped and short."""
    text = repr(value)
    return text if len(text) <= 80 else text[:80] + "..."


def check_text(value: object, name: str) -> None:
    if not isinstance(value, str):
        raise invalid(f"{name} must be a string, not {quote(value)}")
    length = len(value)
    if not value.isascii():
        try:
            # A node counts UTF-16 units.
            length = len(value.encode("utf-16-le")) // 2
        except UnicodeEncodeError:
            raise invalid(f"{name} cannot be written as UTF-8: {quote(value)}") from None
    if length > MAX_TEXT:
        raise invalid(f"{name} has {length} characters; the most is {MAX_TEXT}")


def check_count(value: object, name: str) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not 0 <= value <= MAX_COUNT:
        raise invalid(f"{name} must be a whole number from 0 to {MAX_COUNT}, not {quote(value)}")


def check_amount(value: object, name: str, most: float = MAX_WAIT_MS, least: float = 0) -> None:
    if not isinstance(value, int | float) or isinstance(value, bool) or not least <= value <= most:
        raise invalid(f"{name} must be a number from {least} to {most}, not {quote(value)}")


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise invalid(f"{name} must be one of {', '.join(choices)}, not {quote(value)}")


def check_function(value: object, name: str) -> None:
    if not callable(value):
        raise invalid(f"{name} must be a function, not {quote(value)}")


def check_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise invalid(f"{quote(name)} is not an option here; there are {', '.join(known)}")


def parse_address(address: object) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip()) if isinstance(address, str) else None
    if match is None or not 0 < (port := int(match[3] or DEFAULT_PORT)) < 65536:
        raise invalid(f"an address is HOST or HOST:PORT, not {quote(address)}")
    return match[1] or match[2], port
