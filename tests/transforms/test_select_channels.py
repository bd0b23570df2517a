import numpy as np
import pytest

from eefstream import InputError
from eefstream.streams import Block
from eefstream.transforms.select_channels import resolve_channel_names, select_channels

NAMES = ("Ax", "Ay", "flow, m3")


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [(["ay"], [1]), (["2, ax"], [2, 0]), (["flow, m3"], [2]), (["fl", "2"], [2])],
)
def test_a_selector_is_a_name_a_prefix_an_index_or_a_list(selectors, expected):
    assert resolve_channel_names(selectors, NAMES) == expected


@pytest.mark.parametrize("selector", ["a", "3", "pressure"])
def test_an_ambiguous_or_unknown_selector_is_rejected_with_the_choices(selector):
    with pytest.raises(InputError, match="choose from 0 Ax, 1 Ay"):
        resolve_channel_names([selector], NAMES)


def test_repeated_selection_keeps_the_channel_numbers_and_names_of_the_source():
    block = Block("a", 0, 10, np.array([[10.0, 11.0, 12.0]]), names=NAMES)
    selected = select_channels(select_channels(block, ["1,2"]), ["0"])
    assert (selected.channel_numbers, selected.names) == ((1,), ("Ay",))
    assert selected.samples.tolist() == [[11.0]]
