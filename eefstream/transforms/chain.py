"""Applies a sequence of transforms to each stream of a source."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace

from eefstream.errors import InputError, check_input
from eefstream.states import ConnectionState
from eefstream.streams import Block, Source, StreamStateChange
from eefstream.transforms.base import Transform, TransformFactory

log = logging.getLogger(__name__)

FactorySelector = Callable[[str], Sequence[TransformFactory]]


def _feed_transform(transform: Transform, blocks: list[Block]) -> list[Block]:
    outputs: list[Block] = []
    for block in blocks:
        if not transform.is_finished:
            outputs.extend(transform.process_block(block))
    return outputs


class _StreamChain:
    """The transform instances of one stream."""

    def __init__(self, factories: Sequence[TransformFactory]) -> None:
        self._transforms = [create_transform() for create_transform in factories]
        self._input_end = self._output_end = 0
        self._input_rate = self._output_rate = 0.0
        self.has_failed = False

    @property
    def is_finished(self) -> bool:
        return any(transform.is_finished for transform in self._transforms)

    def process_block(self, block: Block) -> list[Block]:
        if self.has_failed or self.is_finished:
            return []
        self._input_end, self._input_rate = block.end, block.rate
        blocks = [block]
        for transform in self._transforms:
            blocks = _feed_transform(transform, blocks)
        self._record_output_end(blocks)
        return blocks

    def flush_blocks(self) -> list[Block]:
        if self.has_failed:
            return []
        blocks: list[Block] = []
        for transform in self._transforms:
            blocks = [*_feed_transform(transform, blocks), *transform.flush_blocks()]
        self._record_output_end(blocks)
        return blocks

    def convert_sample_count(self, input_count: int) -> int:
        """Return the output length for `input_count` input samples, lost samples included."""
        if self.is_finished:
            return self._output_end
        if not (self._input_rate and self._output_rate):
            return input_count
        lost_seconds = max(input_count - self._input_end, 0) / self._input_rate
        return self._output_end + round(lost_seconds * self._output_rate)

    def _record_output_end(self, blocks: list[Block]) -> None:
        if blocks:
            self._output_end, self._output_rate = blocks[-1].end, blocks[-1].rate


class _SourceChains:
    """One chain for each open stream of a source."""

    def __init__(self, get_factories: FactorySelector) -> None:
        self._get_factories = get_factories
        self._chains: dict[str, _StreamChain] = {}
        self._failure_count = 0
        self.is_finished = False

    def process_item(self, item: Block | StreamStateChange) -> Sequence[Block | StreamStateChange]:
        if isinstance(item, Block):
            return self._process_block(item)
        if item.state is not ConnectionState.ENDED or item.stream not in self._chains:
            return [item]
        chain = self._chains.pop(item.stream)
        blocks = chain.flush_blocks()
        return [*blocks, replace(item, samples=chain.convert_sample_count(item.samples))]

    def flush_streams(self) -> Iterator[Block]:
        for chain in self._chains.values():
            yield from chain.flush_blocks()

    def check_failures(self) -> None:
        message = f"a transform failed on {self._failure_count:,} of the streams"
        check_input(not self._failure_count, message)

    def _process_block(self, block: Block) -> list[Block]:
        chain = self._chains.get(block.stream)
        if chain is None:
            chain = self._chains[block.stream] = _StreamChain(self._get_factories(block.stream))
        try:
            blocks = chain.process_block(block)
        except InputError as error:
            chain.has_failed = True
            if not block.has_sibling_streams:
                raise InputError(f"{block.stream}: {error}") from None
            self._failure_count += 1
            log.error("%s is skipped: %s", block.stream, error)
            return []
        self.is_finished = chain.is_finished and not block.has_sibling_streams
        return blocks


async def transform_source(source: Source, get_factories: FactorySelector) -> Source:
    """Yield the items of `source`, with the transforms from `get_factories(stream)` applied.

    Buffered output is flushed when a stream ends, and also when `source` raises an error.
    """
    chains = _SourceChains(get_factories)
    try:
        async with aclosing(source):
            async for item in source:
                for output in chains.process_item(item):
                    yield output
                if chains.is_finished:
                    break
    except (InputError, OSError):
        for block in chains.flush_streams():
            yield block
        raise
    for block in chains.flush_streams():
        yield block
    chains.check_failures()


def transform_items(
    items: Iterable[Block | StreamStateChange], factories: Sequence[TransformFactory]
) -> Iterator[Block | StreamStateChange]:
    """Yield `items` with the transforms from `factories` applied, for synchronous readers."""
    chains = _SourceChains(lambda _: factories)
    for item in items:
        yield from chains.process_item(item)
        if chains.is_finished:
            break
    yield from chains.flush_streams()
    chains.check_failures()
