import json
import re

import numpy as np
import pytest
import soundfile

from eefstream.cli.main import run_cli
from eefstream.detectors.registry import DETECTORS
from eefstream.models.registry import MODELS
from tests.support.docs import ROOT, read_example
from tests.support.signals import generate_bursts

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _restore_registries(monkeypatch):
    """Keep the entries that an example registers out of other tests."""
    for registry in (DETECTORS, MODELS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


def run_example(page, heading):
    exec(read_example(page, heading), {"__name__": "example"})


def track_samples(directory, samples, *flags):
    source, target = directory / "a.wav", directory / "records.jsonl"
    soundfile.write(source, samples, 8000, "FLOAT")
    assert run_cli(["track", str(source), "--to", str(target), *flags]) == 0
    return [json.loads(line) for line in target.read_text().splitlines()]


def get_values(records, record_type, field):
    return [record[field] for record in records if record["type"] == record_type]


def test_the_readme_example_runs(capsys):
    run_example("README.md", "Use")
    assert capsys.readouterr().out == "level_up 10.0 11.0\n"


def test_the_source_and_sink_example_runs(capsys):
    run_example("docs/extending.md", "A source and a sink")
    assert capsys.readouterr().out == "noise: level_up at 10.0 s\n"


def test_the_model_example_runs(tmp_path):
    run_example("docs/extending.md", "A model")
    samples = generate_bursts(4, []) / 1000 + np.linspace(-1, 1, 32_000)
    records = track_samples(tmp_path, samples, "--model", "trend", "--max-order", "1", "--frames")
    assert get_values(records, "order_change", "order") == [1]


def test_the_detector_example_runs(tmp_path):
    run_example("docs/extending.md", "A detector")
    records = track_samples(tmp_path, generate_bursts(5, [3]), "--detector", "sta-lta")
    assert get_values(records, "detection", "start") == pytest.approx([3], abs=0.01)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
