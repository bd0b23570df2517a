"""The user-facing exception, and its formatting."""


class InputError(ValueError):
    """Invalid data or an invalid setting. The message is one line that names the cause."""


def check_input(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def format_error(error: Exception) -> str:
    """Return `error` as a one-line message, without an errno prefix."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
