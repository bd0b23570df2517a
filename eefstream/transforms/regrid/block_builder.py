"""Builds the blocks of one stream from rows whose indices are known."""

from itertools import pairwise

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.streams import Block
from eefstream.transforms.regrid.estimation import MAX_HOLD_SAMPLES

_MAX_FILLED_GAP = 16  # samples; a longer gap is an index jump, which needs no memory


class BlockBuilder:
    """Builds blocks at `rate` Hz with the metadata of `template`, from index `start_index` on.

    `epoch` is the Unix time of the first sample, or None.
    """

    def __init__(self, template: Block, rate: float, epoch: float | None, start_index: int) -> None:
        self.template, self.rate = template, rate
        self.max_hold = MAX_HOLD_SAMPLES if template.holds_values else 0
        self._epoch, self._start_index = epoch, start_index
        self.end_index = start_index
        self.last_row: Floats | None = None

    def build_block(self, samples: Floats, epoch_offset: float) -> Block:
        """Return `samples` (n, channels) as the next block, `epoch_offset` seconds off `epoch`."""
        template, index = self.template, self.end_index
        self.end_index, self.last_row = index + len(samples), samples[-1].copy()
        note = ", values held between changes" if self.max_hold else ""
        # `dataclasses.replace` would double the cost of a live row.
        return Block(
            template.stream,
            index,
            self.rate,
            samples,
            None if self._epoch is None else self._epoch + epoch_offset,
            template.names,
            template.length and max(template.length, self.end_index),
            template.description + note,
            live=template.live,
            has_sibling_streams=template.has_sibling_streams,
            channel_numbers=template.channel_numbers,
            units=template.units,
            scale=template.scale,
            exclusions=template.exclusions,
            file=template.file,
            first_index=self._start_index,
            holds_values=self.max_hold > 0,
        )

    def build_blocks(self, samples: Floats, results: Array) -> list[Block]:
        """Return the rows of `samples` (n, channels) that the kernel's `results` select."""
        rows = samples[results["source_row"]]
        indices = results["index"] + self._start_index
        epochs = results["epoch"]
        is_edge = np.diff(indices) > _MAX_FILLED_GAP + 1
        if self._epoch is not None:
            is_edge |= epochs[1:] != epochs[:-1]
        blocks = []
        for start, end in pairwise([0, *(np.flatnonzero(is_edge) + 1).tolist(), len(rows)]):
            epoch_offset, gap = float(epochs[start]), int(indices[start]) - self.end_index
            if 0 < gap <= self.max_hold and self.last_row is not None:
                held = np.broadcast_to(self.last_row, (gap, rows.shape[1]))
                blocks.append(self.build_block(held, epoch_offset))
            self.end_index = int(indices[start])
            positions = indices[start:end] - self.end_index
            if self.max_hold:
                dense = np.repeat(rows[start:end], np.append(np.diff(positions), 1), axis=0)
            else:
                dense = np.full((positions[-1] + 1, rows.shape[1]), np.nan)
                dense[positions] = rows[start:end]
            blocks.append(self.build_block(dense, epoch_offset))
        return blocks
