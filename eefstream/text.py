"""Escaping and redaction of user-supplied text."""

import re
from functools import lru_cache

# Any part of these can be a token. The URLs of brokers and schedulers have only a password.
_SECRET_URL_START = (
    r"""(?:\bhttps?:/|(?<![^\s'"=(])"""
    r"(?:(?:notify|webhook):(?=\S)|(?!(?:mqtts?|tcp|tls):)[a-z][\w+.-]*://))"
)
_SECRET_URL = re.compile(rf"""{_SECRET_URL_START}\S*?(?=['")]?[:,;]?(?:\s|$))""", re.IGNORECASE)
_PUBLIC_PART = re.compile(
    r"""(?:notify:|webhook:)?(?:
        (?:env:NAME|file:PATH)$
        | (?:env|file):
        | (?P<scheme>https?://)(?:[^/?\#]*@)?(?P<host>[\w.-]+(?::\d+)?)(?=[/?\#][^@]*$|$)
        | [a-z][\w+.-]*://
    )?""",
    re.IGNORECASE | re.VERBOSE,
)


def _redact_url(url: str) -> str:
    """Keep the prefix and scheme of `url`, and the host if it is a well-formed HTTP URL."""
    match = _PUBLIC_PART.match(url)
    assert match
    if match["host"] and not url.lower().startswith("notify:"):
        return f"{match['scheme']}{match['host']}/***"
    if match["host"]:
        return f"notify:{match['scheme']}***"
    return url if match[0] == url else f"{match[0]}***"


def redact_target(target: str) -> str:
    """Return `target`, one `--to` value, without secrets, even if it contains whitespace."""
    return _redact_url(target) if _SECRET_URL.match(target) else redact_passwords(target)


def redact_passwords(text: str) -> str:
    """Return `text` with asterisks for the passwords and tokens of URLs and USER:PASSWORD@HOST."""
    text = _SECRET_URL.sub(lambda match: _redact_url(match[0]), text)
    text = re.sub(r"(://[^\s:/@]*):(?!\d+(?:[/\s]|$)).*@", r"\1:***@", text)
    return re.sub(r"""(?<![^\s'"=])([\w.%+@-]+):(?!//)\S+@""", r"\1:***@", text)


def escape_control_characters(text: str) -> str:
    """Escape the control characters of `text`, so that it cannot move the cursor or add a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@lru_cache(maxsize=4096)
def escape_spreadsheet_formula(text: str) -> str:
    """Escape `text` so that no spreadsheet evaluates it, with comma or semicolon delimiters."""
    return re.sub(r"(^\s*|[;,]\s*)(?=[=+@-])", r"\1'", escape_control_characters(text))
