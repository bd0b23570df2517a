"""The argument parser. Flags are generated from `Settings`, so that config keys match them."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, NoReturn, get_args, get_origin

from eefstream import __version__
from eefstream.cli.commands import COMMANDS, FLAGS, Command, Flag
from eefstream.errors import InputError

ORDER_MODELS = ("ar", "polynomial", "sinusoids")

_SOURCE_HELP = "a file, - for stdin, audio:, audio:NAME, mqtt://HOST:PORT/TOPIC or mqtts://..."
_NEGATIVE_VALUE_PATTERN = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
_MULTI_SOURCE_COMMANDS = ("track", "inspect", "batch")


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def format_flag(name: str) -> str:
    """Return the flag of the setting `name`, such as --max-order."""
    return "--" + name.replace("_", "-")


def _parse_number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _get_argparse_options(flag: Flag) -> dict[str, Any]:
    if flag.value_type is bool:
        return {"action": argparse.BooleanOptionalAction}
    options: dict[str, Any] = {"metavar": flag.metavar}
    value_types = set(get_args(flag.value_type) or [flag.value_type])
    if get_origin(flag.value_type) is list:
        options["action"] = "append"
    elif str not in value_types:
        options["type"] = float if float in value_types else int
    elif float in value_types:
        options["type"] = _parse_number_or_text
    return options


def _add_setting_flags(parser: argparse.ArgumentParser, command: Command) -> None:
    sections: dict[str, Any] = {}
    for name, flag in FLAGS.items():
        if name not in command.flags:
            continue
        if flag.section not in sections:
            sections[flag.section] = parser.add_argument_group(flag.section)
        # BooleanOptionalAction would store False for a flag that starts with --no-.
        options = (
            {"action": "store_true"} if name.startswith("no_") else _get_argparse_options(flag)
        )
        sections[flag.section].add_argument(format_flag(name), help=flag.description, **options)


def _add_order_arguments(order: argparse.ArgumentParser) -> None:
    order.add_argument("sources", nargs=1, metavar="FILE")
    order.add_argument("--model", choices=ORDER_MODELS, help="model family (default: ar)")
    order.add_argument(
        "--frequencies", metavar="HZ,HZ", help="sinusoid frequencies, most likely first"
    )
    order.add_argument("--noise-variance", type=float, metavar="V", help="known noise variance")
    order.add_argument(
        "--prior", type=float, metavar="V", help="prior coefficient variance, for --rule laplace"
    )
    order.add_argument("--json", action="store_true", default=False, help="write JSON")


def _add_state_arguments(history: argparse.ArgumentParser, accept: argparse.ArgumentParser) -> None:
    stream_help = "a stream's name, a topic filter or a file pattern"
    history.add_argument("stream", nargs="?", default=None, metavar="STREAM", help=stream_help)
    accept.add_argument("stream", metavar="STREAM", help=stream_help)
    for parser in (history, accept):
        parser.add_argument(
            "--state",
            dest="state_directory",
            default=None,
            metavar="DIR",
            help="the run's state directory (default: the user's)",
        )
    for flag in ("--since", "--until"):
        history.add_argument(
            flag,
            default=None,
            metavar="TIME",
            help="a time ago (12h), or ISO 8601 (default zone: UTC)",
        )
    history.add_argument("--json", action="store_true", default=False, help="write JSON lines")
    history.add_argument(
        "--to",
        "-o",
        dest="report_path",
        type=Path,
        default=None,
        metavar="FILE.html",
        help="draw a report",
    )
    history.add_argument(
        "--overwrite",
        dest="replaces_report",
        action="store_true",
        default=False,
        help="replace the report if it exists",
    )


def _add_command_arguments(parsers: dict[str, argparse.ArgumentParser]) -> None:
    """Add the arguments that are not settings to each command's parser."""
    for name in ("track", "inspect", "learn"):
        parsers[name].add_argument("sources", nargs="*", metavar="SOURCE", help=_SOURCE_HELP)
    parsers["publish"].add_argument("sources", nargs=1, metavar="SOURCE", help=_SOURCE_HELP)
    parsers["learn"].add_argument(
        "--to", "-o", dest="target", metavar="FILE.json", help="output file (default: stdout)"
    )
    parsers["inspect"].add_argument(
        "--json", action="store_true", default=False, help="write JSON lines"
    )
    _add_order_arguments(parsers["order"])
    _add_state_arguments(parsers["history"], parsers["accept"])
    parsers["batch"].add_argument("sources", nargs="*", metavar="DIR|GLOB")
    parsers["fleet"].add_argument("config", metavar="CONFIG")
    parsers["watch"].add_argument("sources", nargs=1, metavar="mqtt://HOST:PORT/PREFIX")
    parsers["publish"].add_argument("target", metavar="mqtt://HOST:PORT/TOPIC")
    parsers["publish"].add_argument(
        "--speed", type=float, metavar="N", help="replay speed relative to real time (default: 1)"
    )


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="eefstream",
        description="Track the model order of a signal, and raise an alarm when it changes.",
        epilog="Try: eefstream demo",
    )
    parser.add_argument("--version", action="version", version=f"eefstream {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers: dict[str, argparse.ArgumentParser] = {}
    for name, command in COMMANDS.items():
        parsers[name] = subparser = subparsers.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            argument_default=argparse.SUPPRESS,
        )
        if command.flags and name != "fleet":  # whose config is positional
            subparser.add_argument(
                "--config", metavar="FILE", help="TOML file with these flags as keys"
            )
        _add_setting_flags(subparser, command)
    _add_command_arguments(parsers)
    return parser


def _reject_password_flag(argv: list[str]) -> None:
    """argparse would expand --password to --password-file, whose errors print the value."""
    for word in argv:
        flag = word.partition("=")[0]
        if flag.startswith("--pa") and "--password".startswith(flag):
            raise InputError(
                "there is no --password, because other users can read a command line: "
                "use --password-file, or set EEFSTREAM_MQTT_PASSWORD"
            )


def _attach_negative_values(argv: list[str]) -> list[str]:
    """Rewrite `--limits -10:40` as `--limits=-10:40`, since argparse takes -10:40 for a flag."""
    value_flags = {format_flag(name) for name, flag in FLAGS.items() if flag.metavar}
    words: list[str] = []
    for word in argv:
        if words and words[-1] in value_flags and _NEGATIVE_VALUE_PATTERN.match(word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    """Parse `argv` (default: `sys.argv`). A setting that is not given has no attribute."""
    argv = sys.argv[1:] if argv is None else argv
    _reject_password_flag(argv)
    arguments, remainder = _build_parser().parse_known_args(_attach_negative_values(argv))
    # argparse accepts only adjacent positionals, but users also write `a.wav --frames b.wav`.
    unknown = [word for word in remainder if word.startswith("-") and word != "-"]
    if not unknown and arguments.command not in _MULTI_SOURCE_COMMANDS:
        unknown = remainder
    if unknown:
        name = unknown[0].partition("=")[0]  # the value may be a password
        raise InputError(f"unknown argument {name} (see eefstream {arguments.command} --help)")
    if remainder:
        arguments.sources = [*getattr(arguments, "sources", ()), *remainder]
    return arguments
