"""The entry point. Every error that a user can cause is reported as one line on stderr."""

import logging
import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import NoReturn

from eefstream.cli.arguments import parse_arguments
from eefstream.cli.commands import COMMANDS
from eefstream.errors import InputError, format_error
from eefstream.text import escape_control_characters, redact_passwords

log = logging.getLogger("eefstream")

_USAGE_ERROR_STATUS = 2


class _SingleLineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = escape_control_characters(redact_passwords(record.getMessage()))
        # sys.stderr is looked up on each call, because a progress bar replaces it while visible.
        with suppress(OSError):
            print("eefstream:", message, file=sys.stderr)


def run_cli(argv: list[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv`), and return its exit status."""
    # BLAS gets only small matrices here, and its idle threads would spin on the tracking cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log.handlers, log.propagate = [_SingleLineHandler()], False
    log.setLevel(logging.INFO)
    interrupt_status = 0
    try:
        arguments = parse_arguments(argv)
        if arguments.command == "batch":  # its status 0 means that every file is done
            interrupt_status = 1
        from eefstream.cli.resolve import resolve_settings  # imports NumPy, which --help avoids

        settings = resolve_settings(arguments)
        return int(resolve_name(COMMANDS[arguments.command].handler)(arguments, settings))
    except (KeyboardInterrupt, BrokenPipeError):
        return interrupt_status
    except (InputError, OSError) as error:
        log.error("%s", format_error(error))
        return _USAGE_ERROR_STATUS


def run_and_exit() -> NoReturn:
    """Run the command line, and exit without joining threads that are blocked in a driver."""
    status = run_cli()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
