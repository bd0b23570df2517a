"""One table, written in many ordinary layouts, gives the same samples and times."""

import gzip
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.formats.tables.exports import SAMPLES

START, STEP = datetime(2026, 3, 14, 22, tzinfo=UTC), timedelta(minutes=1)
NAMES, UNITS = ["Température", "Pressure"], ["°C", "hPa"]
TIME_FORMATS = [
    ["%Y-%m-%d %H:%M:%S"],
    ["%Y-%m-%dT%H:%M:%S.%fZ"],
    ["%d.%m.%Y %H:%M"],
    ["%m/%d/%y %I:%M:%S %p"],
    ["%y/%m/%d %H:%M:%S"],
    ["%d-%b-%Y %H:%M:%S UTC"],
    ["%d/%m/%Y", "%H:%M:%S"],
    [None],  # Unix time
]
PREAMBLES = [[], ["Pump test 3", ""], ["# Logger 12, firmware 1.4", "# Site: north"]]


def write_random_layout(generator):
    """Return `SAMPLES` as the bytes of a table, and whether it states `UNITS`."""
    separator, decimal = generator.choice([",.", ";.", ";,", "\t.", "\t,", "|."])
    time_formats, is_long = generator.choice(TIME_FORMATS), generator.random() < 0.3
    unit_style = None if is_long else generator.choice([None, "heading", "row", "cell"])
    notes = generator.choice([[], ["Line 3 inlet"]])

    def format_row(index, cells):
        time = START + index * STEP
        times = [time.strftime(f) if f else f"{time.timestamp():.0f}" for f in time_formats]
        return [*times, *notes, *cells]

    def format_value(index, channel):
        suffix = f" {UNITS[channel]}" if unit_style == "cell" else ""
        return f"{SAMPLES[index, channel]:.4f}".replace(".", decimal) + suffix

    headings = ["Date", "Time"][-len(time_formats) :] + ["Note" for _ in notes]
    indices = range(len(SAMPLES))
    if is_long:
        readings = [(index, channel) for index in indices for channel in (0, 1)]
        if generator.random() < 0.5:
            readings.sort(key=lambda reading: reading[1])
        rows = [[*headings, generator.choice(["Sensor", "Quantity"]), "Value"]]
        rows += [format_row(i, [NAMES[c], format_value(i, c)]) for i, c in readings]
    else:
        names_with_units = [f"{name} ({unit})" for name, unit in zip(NAMES, UNITS, strict=True)]
        rows = [headings + (names_with_units if unit_style == "heading" else NAMES)]
        if unit_style == "row":
            rows.append(["" for _ in headings] + UNITS)
        rows += [format_row(i, [format_value(i, 0), format_value(i, 1)]) for i in indices]
    quote, newline = generator.choice(["", '"']), generator.choice(["\n", "\r\n"])
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) for row in rows]
    text = newline.join([*generator.choice(PREAMBLES), *lines, ""])
    content = text.encode(generator.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if generator.random() < 0.2 else content, bool(unit_style)


@pytest.mark.parametrize("seed", range(60))
def test_any_ordinary_layout_gives_the_same_samples_and_times(read_streams, caplog, seed):
    content, has_units = write_random_layout(random.Random(seed))
    streams = read_streams(content)
    np.testing.assert_array_equal(np.hstack([samples for samples, _ in streams.values()]), SAMPLES)
    blocks = [block for _, block in streams.values()]
    for block in blocks:
        assert (block.epoch, block.rate) == (START.timestamp(), pytest.approx(1 / 60, 1e-5))
        assert list(block.units) == (UNITS if has_units else [])
    labels = [block.stream[2:] for block in blocks] if len(blocks) > 1 else blocks[0].names
    assert ([label.split()[0] for label in labels], caplog.text) == (NAMES, "")
