"""Channel selection, for `--column` and `--transform channels:SELECTOR,...`."""

from collections.abc import Iterator, Sequence

from eefstream.errors import InputError, check_input
from eefstream.streams import Block
from eefstream.transforms.base import Transform

_MAX_LISTED_CHANNELS = 16  # in an error message


def resolve_channel_names(
    selectors: Sequence[str], names: Sequence[str], numbered_count: int | None = None
) -> list[int]:
    """Return the indices into `names` that `selectors` match, without duplicates.

    A selector is a name, a unique prefix of one, an index, or a comma-separated list of these.
    Case is ignored. Only the first `numbered_count` names (default: all) match by index.
    """
    numbered_names = names[:numbered_count]
    folded_names = [name.casefold() for name in names]
    indices = []
    for selector in selectors:
        is_name = selector.casefold() in folded_names  # a name may contain a comma
        for term in [selector] if is_name else map(str.strip, selector.split(",")):
            matches = _match_channels(term.casefold(), folded_names, len(numbered_names))
            if len(matches) != 1:
                listed = enumerate(numbered_names[:_MAX_LISTED_CHANNELS])
                choices = ", ".join(f"{index} {name}".strip() for index, name in listed)
                problem = "several columns are" if matches else "no column is"
                raise InputError(f"{problem} called {term!r}: choose from {choices}")
            indices += matches
    return list(dict.fromkeys(indices))


def _match_channels(term: str, names: Sequence[str], numbered_count: int) -> list[int]:
    exact_matches = [index for index, name in enumerate(names) if name == term]
    if exact_matches or not term:
        return exact_matches
    if term.isdecimal():
        return [int(term)] if int(term) < numbered_count else []
    return [index for index, name in enumerate(names) if name.startswith(term)]


def find_channel_indices(block: Block, selectors: Sequence[str]) -> list[int]:
    """Return the column indices of `block.samples` that `selectors` match."""
    return resolve_channel_names(selectors, block.names or [""] * block.samples.shape[1])


def select_channels(block: Block, selectors: Sequence[str]) -> Block:
    """Return the channels of `block` that `selectors` match, or all if there is no selector.

    The selected channels keep the source's numbers and names.
    """
    return block.take_channels(find_channel_indices(block, selectors)) if selectors else block


def filter_block_channels(blocks: Iterator[Block], selectors: Sequence[str]) -> Iterator[Block]:
    """Yield each of `blocks` with only the channels that `selectors` match."""
    return (select_channels(block, selectors) for block in blocks)


class ChannelSelection(Transform):
    """Keeps the channels in `selector`: comma-separated names, or column indices of its input."""

    def __init__(self, selector: str) -> None:
        check_input(selector.strip(), "expected channel names or indices, such as channels:0,2")
        self._selectors = [selector]

    def process_block(self, block: Block) -> list[Block]:
        """Return the selected channels of `block`."""
        return [select_channels(block, self._selectors)]
