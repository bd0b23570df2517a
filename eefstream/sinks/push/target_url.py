"""Reads the URL of a push target. It is a secret, so no error contains it."""

import os
from pathlib import Path

from eefstream.errors import InputError, check_input

_MAX_FILE_BYTES = 2**16


def resolve_url(kind: str, location: str) -> str:
    """Return the URL in `location`: a URL, env:NAME or file:PATH. `kind` is its `--to` prefix."""
    # The name and the path are omitted from errors, because a shell may have put the URL there.
    origin, _, name = location.partition(":")
    if origin == "env":
        url = os.environ.get(name, "").strip()
        check_input(url, f"the variable that {kind}:env:NAME names is not set: export it")
    elif origin == "file":
        url = _read_url_file(kind, name)
    else:
        url = location
    check_input(
        url.isprintable() and len(url.split()) == 1,
        f"a {kind} target must have one URL without whitespace: write a space as %20",
    )
    return url


def _read_url_file(kind: str, path: str) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(_MAX_FILE_BYTES).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InputError(f"cannot read the file of {kind}:file:PATH: {error.strerror}") from None


def resolve_file_path(target: str) -> str:
    """Return the `--to` value `target` with an absolute PATH, if it is KIND:file:PATH."""
    kind, _, location = target.partition(":")
    if kind not in ("notify", "webhook") or not location.startswith("file:"):
        return target
    return f"{kind}:file:{Path(os.path.expanduser(location.removeprefix('file:'))).absolute()}"
