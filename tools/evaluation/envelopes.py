"""`--envelope auto` on real bearings and ships."""

import asyncio
import re
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from eefstream.app.factories import create_pipeline
from eefstream.settings import Settings
from eefstream.sources.registry import open_sources

from . import datasets
from .table import Case

CWRU_ORDERS = {"bpfo": 3.585, "bpfi": 5.415, "bsf": 2.357, "ftf": 0.398}
MFPT_ORDERS = {"bpfo": 3.245, "bpfi": 4.755, "bsf": 2.555, "ftf": 0.406}
MFPT_RPM = 1500
SHIP_TARGETS = {
    "passengership_6": "139 rpm",
    "tanker_47": "149 rpm",
    "tanker_14": "105 rpm, 4 blades",
}


def track_envelope(path: Path, **options) -> list:
    """Return the final defects and propellers in the first channel of the file at `path`."""
    values = {"sources": [str(path)], "column": ["0"], "envelope": "auto", **options}
    settings, stop, records = Settings.build_from_flat(values), asyncio.Event(), []

    async def collect_records(batches):
        async for batch in batches:
            records.extend(event for output in batch for event in output.events)

    asyncio.run(
        create_pipeline(settings, stop).run(open_sources(settings, stop), [collect_records])
    )
    return [record for record in records if getattr(record, "state", None) == "final"]


def get_bearing_options(path: Path) -> tuple[dict[str, float], dict]:
    match = re.search(r"(\d+)rpm", path.name)
    orders, rpm = (CWRU_ORDERS, int(match[1])) if match else (MFPT_ORDERS, MFPT_RPM)
    return orders, {"bearing": ",".join(f"{key}={n}" for key, n in orders.items()), "rpm": rpm}


def list_defects(path: Path) -> str:
    orders, options = get_bearing_options(path)
    texts = []
    for record in track_envelope(path, **options):
        error = record.shaft_order / orders[record.defect.lower()] - 1
        texts.append(f"{record.defect} at {record.hz:.1f} Hz ({100 * error:+.1f} %)")
    return ", ".join(texts) or "none"


def list_propellers(path: Path) -> str:
    texts = [f"{r.rpm:.1f} rpm, {r.blades or 'unknown'} blades" for r in track_envelope(path)]
    return ", ".join(texts) or "none"


def measure_speed(path: Path, **options) -> str:
    """Return the speed for the first channel of `path`, repeated to 2 min and read as 48 kHz."""
    samples = np.resize(soundfile.read(path, always_2d=True)[0][:, 0], 120 * 48_000)
    with tempfile.TemporaryDirectory() as directory:
        long_path = Path(directory) / "long.wav"
        soundfile.write(long_path, samples, 48_000, "FLOAT")
        track_envelope(long_path, duration=5, **options)
        start = time.process_time()
        track_envelope(long_path, **options)
        return f"{120 / (time.process_time() - start):.0f}"


def generate_envelope_cases(data_directory: Path) -> Iterator[Case]:
    bearing_paths = datasets.list_files(data_directory, "bearing/*")
    for path in bearing_paths:
        name = path.stem.lower()
        target = "none" if "normal" in name else f"BPF{'I' if 'inner' in name else 'O'} ± 1.5 %"
        yield Case(f"{path.stem}: defects", partial(list_defects, path), target=target)
    ship_paths = datasets.list_files(data_directory, "ships/*")
    for path in ship_paths:
        target = SHIP_TARGETS.get(path.stem, "")
        yield Case(f"{path.stem}: propeller", partial(list_propellers, path), target=target)
    measure_bearing = partial(
        measure_speed, bearing_paths[-1], **get_bearing_options(bearing_paths[-1])[1]
    )
    yield Case("Bearing: times real time", measure_bearing, target="≥ 100")
    yield Case("Ship: times real time", partial(measure_speed, ship_paths[0]), target="≥ 100")
