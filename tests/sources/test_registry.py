import asyncio

import numpy as np
import pytest

from eefstream import InputError
from eefstream.registry import Registry
from eefstream.setting_groups import InputSettings
from eefstream.settings import Settings
from eefstream.sources import registry
from eefstream.sources.base import SourceKind
from eefstream.streams import Block


@pytest.fixture
def opened_names(monkeypatch):
    """Register the scheme `zeros`, and return the list of names that it has opened."""
    opened = []

    async def generate_zeros(name):
        yield Block(name, 0, 10, np.zeros((100, 3)))

    def open_zero_sources(names, context):
        opened.extend(names)
        return [generate_zeros(name) for name in names]

    sources = Registry("source scheme", {"zeros": SourceKind(open_zero_sources)})
    monkeypatch.setattr(registry, "SOURCES", sources)
    return opened


def open_source(name, **input_settings):
    settings = Settings(sources=[name], input=InputSettings(**input_settings))
    (source,) = registry.open_sources(settings, asyncio.Event())
    return source


async def test_a_registered_source_gets_the_duration_limit_and_transforms(opened_names):
    source = open_source("zeros:a", duration=2, transform=["channels:2"])
    (block,) = [item async for item in source]
    assert opened_names == ["zeros:a"]
    assert (block.samples.shape, block.channel_numbers) == ((20, 1), (2,))


def test_an_invalid_transform_is_rejected_before_the_source_opens(opened_names):
    with pytest.raises(InputError, match="unknown transform 'gian'"):
        open_source("zeros:a", transform=["gian:2"])
    assert opened_names == []


def test_an_unknown_scheme_is_rejected_with_the_valid_ones():
    with pytest.raises(InputError, match="'ws': choose from audio, mqtt, mqtts"):
        open_source("ws://127.0.0.1/topic")
