"""Matches topics and files against the PATTERN of a `[streams."PATTERN"]` config section."""

import re
from functools import cache
from itertools import accumulate

from eefstream.errors import check_input

_BROKER_PREFIX = r"(?:[^/]+:\d+/)?"  # of a topic's stream name, in a run with several brokers
_ANY_PARENT_LEVELS, _ANY_CHILD_LEVELS = "(?:.*/)?", "(?:/.*)?"
_REGEX_BY_GLOB_WILDCARD = {"*": "[^/]*", "?": "[^/]"}
_MULTI_LEVEL_WILDCARDS = ("#", "**")


def validate_stream_pattern(pattern: str) -> None:
    """Raise `InputError` if `pattern` is neither a topic filter nor a file pattern."""
    check_input(pattern, "the pattern is empty: use # for all streams")
    check_input("://" not in pattern, "the pattern is a URL: give only its topic filter")
    check_input("#" not in pattern.split("/")[:-1], "# must be the last level of a topic filter")


def _translate_level(level: str) -> str:
    if level == "+":
        return "[^/]*"
    return "".join(_REGEX_BY_GLOB_WILDCARD.get(char) or re.escape(char) for char in level)


@cache
def _compile_pattern(pattern: str, prefix: str, suffix: str) -> re.Pattern[str]:
    levels = pattern.removeprefix("./").split("/")
    if levels[-1] in (*_MULTI_LEVEL_WILDCARDS, ""):
        levels, suffix = levels[:-1], _ANY_CHILD_LEVELS
    if not levels:
        return re.compile(".*", re.DOTALL)
    body = "".join(
        _ANY_PARENT_LEVELS if level == "**" else _translate_level(level) + "/" for level in levels
    )
    return re.compile(prefix + body.removesuffix("/") + suffix, re.DOTALL)


def is_topic_match(pattern: str, stream: str) -> bool:
    """Return whether `pattern` matches the topic `stream`, or a topic above it."""
    return bool(_compile_pattern(pattern, _BROKER_PREFIX, _ANY_CHILD_LEVELS).fullmatch(stream))


def is_file_match(pattern: str, path: str, sub_stream: str = "") -> bool:
    """Return whether `pattern` matches the end of `path`, or of `path`/`sub_stream`."""
    regex = _compile_pattern(pattern, _ANY_PARENT_LEVELS, "")
    levels = [path, *sub_stream.split("/")] if sub_stream else [path]
    return any(map(regex.fullmatch, accumulate(levels, "{}/{}".format)))


def can_match_file(pattern: str, path: str) -> bool:
    """Return whether `pattern` matches the file at `path`, or may match a stream inside it."""
    parent = pattern.rpartition("/")[0]
    names_file = bool(parent) and not parent.endswith("**") and is_file_match(parent, path)
    return names_file or is_file_match(pattern, path)


def can_match_filter(pattern: str, topic_filter: str) -> bool:
    """Return whether `pattern` may match a stream of a subscription to `topic_filter`."""
    levels = re.sub(f"^{_BROKER_PREFIX}", "", pattern).split("/")
    filter_levels = topic_filter.split("/")
    for level, filter_level in zip(levels, filter_levels, strict=False):
        if level in _MULTI_LEVEL_WILDCARDS or filter_level == "#":
            return True
        if filter_level != "+" and not re.fullmatch(_translate_level(level), filter_level):
            return False
    return len(levels) <= len(filter_levels) + 1  # the extra level is a series of the payload
