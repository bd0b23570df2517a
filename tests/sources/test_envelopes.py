import asyncio

from eefstream.app.factories import create_pipeline
from eefstream.app.state import open_stores
from eefstream.settings import Settings
from eefstream.sources import registry
from eefstream.sources.base import SourceKind
from eefstream.streams import Block, SourceScope
from tests.support.envelopes import BEARING, RATE, compute_revolutions, generate_bearing


def track_live_bearing(monkeypatch, resonance_hz, **values):
    """Return the records of a resumable stream whose envelope is set in its own section."""
    samples = generate_bearing(compute_revolutions(4), 3.585, resonance_hz)[:, None]

    async def generate_blocks():
        for index in range(0, len(samples), RATE):
            yield Block("pump", index, RATE, samples[index : index + RATE], 1.7e9)

    def open_sources(_, context):
        return [context.set_scope(generate_blocks(), SourceScope("mqtt://a", True, True, True))]

    async def collect_records(batches):
        async for batch in batches:
            records.extend(event for output in batch for event in output.events)

    async def run_pipeline():
        stop, scopes = asyncio.Event(), {}
        sources = registry.open_sources(settings, stop, scopes=scopes)
        pipeline = create_pipeline(settings, stop)
        pipeline.stores = open_stores(scopes, lambda: settings)
        await pipeline.run(sources, [collect_records])
        assert not pipeline.failed

    monkeypatch.setattr(registry, "_get_source_kind", lambda _: SourceKind(open_sources, True))
    section = {"pattern": "pump", "values": {"bearing": BEARING, "rpm": 1800, **values}}
    settings = Settings.build_from_flat({"sources": ["mqtt://a/#"], "streams": [section]})
    records = []
    asyncio.run(run_pipeline())
    return [record for record in records if record.type == "defect"]


def test_auto_keeps_its_band_after_a_restart(monkeypatch):
    first = track_live_bearing(monkeypatch, 700, envelope="auto")
    second = track_live_bearing(monkeypatch, 3500, envelope="auto")
    assert first[0].stream == "pump"
    assert second[0].envelope_hz == first[0].envelope_hz
    assert second[0].t > first[-1].t


def test_change_of_band_at_a_restart_is_logged(monkeypatch, caplog):
    track_live_bearing(monkeypatch, 3000, envelope="2000-4000")
    track_live_bearing(monkeypatch, 3000, envelope="2500-4500")
    assert "the envelope band changed: its background is reset" in caplog.text
