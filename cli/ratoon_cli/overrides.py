"""Reads project settings from a command line, as `--increment-size 50` or `increment_size=50`."""

from ratoon_edge.errors import RatoonError

# Lets any setting through as an option; `ratoon.settings` is what checks them.
TAKES_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}


def parse(words: list[str]) -> dict[str, object]:
    changes: dict[str, object] = {}
    remaining = iter(words)
    for word in remaining:
        name, equals, rest = word.partition("=")
        value = rest if equals else next(remaining, None)
        if value is None:
            raise RatoonError(f"{word} has no value; write --increment-size 50, or increment_size=50")
        changes[name.lstrip("-").replace("-", "_")] = None if value in ("", "none") else value
    return changes


def numbers(option: str, text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(word) for word in text.split(",")))
    except ValueError as error:
        raise RatoonError(f"{option} is {text!r}; give whole numbers with commas between") from error
