"""The measured fields of constructed detections, in each tabular format."""

import asyncio
import csv
from contextlib import ExitStack

import numpy as np

from eefstream.settings import Settings
from eefstream.sinks.labels import AudacityWriter, RavenWriter
from eefstream.sinks.spreadsheet import CsvWriter
from eefstream.sinks.writer import Target
from eefstream.streams import Block, Output
from tests.support.records import create_detection

DETECTIONS = [
    create_detection("level_up", snr_db=6.1, low_hz=500.0, high_hz=2000.0),
    create_detection("mean_down", channel_names=["=t\tx"], value_before=5.0, value_after=-2.5),
]


def write_detections(writer_type, path):
    async def generate_batches():
        yield [Output("a", DETECTIONS, Block("a", 0, 8000.0, np.zeros((8, 1))))]

    with ExitStack() as exit_stack:
        writer = writer_type(Target(str(path), Settings(), asyncio.Event(), exit_stack))
        asyncio.run(writer(generate_batches()))
    return path.read_text().splitlines()


def test_raven_rows_have_the_band_the_escaped_name_and_the_description(tmp_path):
    rows = csv.DictReader(write_detections(RavenWriter, tmp_path / "a.txt"), delimiter="\t")
    columns = "Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Channel Name", "Description"
    assert [[row[name] for name in columns] for row in rows] == [
        ["500.000000", "2000.000000", "level_up", "", "level up +6.1 dB 500-2000 Hz"],
        ["0.000000", "4000.000000", "mean_down", "'=t\\tx", "mean down 5 to -2.5"],
    ]


def test_audacity_labels_have_the_band_the_magnitude_and_the_name(tmp_path):
    assert write_detections(AudacityWriter, tmp_path / "a.txt") == [
        "1.000000\t3.000000\tlevel_up +6.1 dB",
        "\\\t500.000000\t2000.000000",
        "1.000000\t3.000000\tmean_down 5 to -2.5 (=t\\tx)",
        "\\\t0.000000\t4000.000000",
    ]


def test_csv_measurements_are_numbers_or_empty(tmp_path):
    rows = csv.DictReader(write_detections(CsvWriter, tmp_path / "a.csv"))
    assert [(row["snr_db"], row["value_after"]) for row in rows] == [("6.1", ""), ("", "-2.5")]
