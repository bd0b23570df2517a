import pytest

from eefstream import InputError
from eefstream.cli.arguments import format_flag, parse_arguments
from eefstream.cli.commands import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_each_flag_of_a_command(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments([name, "--help"])
    words = set(capsys.readouterr().out.replace(",", " ").split())
    assert {"--help", *map(format_flag, COMMANDS[name].flags)} <= words


def test_sources_may_follow_flags():
    arguments = parse_arguments(["track", "a.wav", "--frames", "b.wav"])
    assert vars(arguments) == {"command": "track", "sources": ["a.wav", "b.wav"], "frames": True}


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("track a.wav --colour", "--colour"),
        ("track a.wav --max-order many", "--max-order"),
        ("order a.wav b.wav", "b.wav"),
        ("batch a --realtime", "--realtime"),
    ],
)
def test_an_invalid_argument_is_named(command_line, cause):
    with pytest.raises(InputError, match=cause):
        parse_arguments(command_line.split())
