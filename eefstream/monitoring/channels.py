"""The mapping between a stream's array columns and the source's own channels."""

from collections.abc import Iterable

from eefstream.records import State
from eefstream.streams import Block


class ChannelMap:
    """The source channel number of each column, and its name and unit if the source has them."""

    def __init__(
        self, numbers: Iterable[int] = (), names: tuple[str, ...] = (), units: tuple[str, ...] = ()
    ) -> None:
        self.numbers, self.names, self._units = tuple(numbers), names, units
        self.is_selection = self.numbers != tuple(range(len(self.numbers)))
        """Whether the numbers differ from the column indexes."""
        self._columns = {number: column for column, number in enumerate(self.numbers)}

    @classmethod
    def create_from_block(cls, block: Block) -> "ChannelMap":
        """Return the channels of `block`."""
        return cls(block.channel_numbers or range(block.samples.shape[1]), block.names, block.units)

    @classmethod
    def create_from_state_record(cls, record: State) -> "ChannelMap":
        """Return the channels of `record`. A `channels` list of the wrong length is ignored."""
        numbers = record.channels or []
        return cls(numbers if len(numbers) == len(record.scores) else range(len(record.scores)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, channel: int) -> bool:
        return channel in self._columns

    @property
    def is_mono(self) -> bool:
        """Whether channel 0 is the only channel, so that its number is uninformative."""
        return len(self) <= 1 and not self.is_selection

    def get_column(self, channel: int) -> int:
        """Return the column index of the channel whose source number is `channel`."""
        return self._columns[channel]

    def get_unit(self, channel: int) -> str:
        """Return the physical unit of `channel`; "" if it is unknown."""
        return self._units[self._columns[channel]] if self._units and channel in self else ""

    def get_label(self, channel: int) -> str:
        """Return the name or the number of `channel`; "" for an unnamed mono source."""
        if self.names and channel in self:
            return self.names[self._columns[channel]]
        return "" if self.is_mono else f"channel {channel}"
