"""The contract with rich's undocumented API. Expected sequences are from ECMA-48 and xterm."""

import pytest
from rich.color import ColorSystem
from rich.console import Console

from eefstream.ui.terminal import rich_adapter


def test_cell_counts_follow_the_east_asian_width():
    assert [rich_adapter.get_cell_count(char) for char in "a三\u0301"] == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "no_color", "expected"),
    [
        ("truecolor", False, ColorSystem.TRUECOLOR),
        ("256", False, ColorSystem.EIGHT_BIT),
        ("standard", False, ColorSystem.STANDARD),
        ("truecolor", True, None),
        (None, False, None),
    ],
)
def test_the_color_system_is_that_of_the_console(name, no_color, expected):
    assert rich_adapter.get_color_system(Console(color_system=name, no_color=no_color)) is expected


def test_a_style_sequence_does_not_depend_on_earlier_calls():
    get_sequence = rich_adapter.get_style_sequence
    assert get_sequence("bold #ff0000", ColorSystem.TRUECOLOR) == "\x1b[1;38;2;255;0;0m"
    assert get_sequence("bold #ff0000", ColorSystem.EIGHT_BIT) == "\x1b[1;38;5;196m"
    assert get_sequence("bold #ff0000", None) == "\x1b[1m"
    assert get_sequence("none", ColorSystem.TRUECOLOR) == ""


def test_a_color_is_downgraded_to_the_color_system():
    get_parameters = rich_adapter.get_color_parameters
    assert get_parameters([255, 0, 0], ColorSystem.TRUECOLOR) == ("38;2;255;0;0", "48;2;255;0;0")
    assert get_parameters([255, 0, 0], ColorSystem.EIGHT_BIT) == ("38;5;196", "48;5;196")
