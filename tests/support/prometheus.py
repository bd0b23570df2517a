"""Scrapes metrics, and runs a real Prometheus on loopback."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.services import find_free_port, find_program

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs" / "monitoring"
RULES_PATH = CONFIG_DIRECTORY / "prometheus-rules.yml"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch_text(port, path="metrics"):
    """Return the response of loopback's `port`, or "" if it is not listening or not ready."""
    try:
        with _OPENER.open(f"http://127.0.0.1:{port}/{path}", timeout=30) as response:
            return response.read().decode()
    except urllib.error.URLError:
        return ""


def fetch_samples(port, name):
    families = text_string_to_metric_families(fetch_text(port))
    return [s for family in families for s in family.samples if s.name == f"eefstream_{name}"]


def fetch_values(port, name, label="stream"):
    return {sample.labels.get(label): sample.value for sample in fetch_samples(port, name)}


def run_promtool(*arguments, text=None):
    command = [find_program("promtool"), *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_prometheus(directory, target_port):
    """Scrape `target_port` with the example rules. Yield a function that calls the HTTP API."""
    port, targets = find_free_port(), [f"127.0.0.1:{target_port}"]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": [str(RULES_PATH)],
        "scrape_configs": [{"job_name": "eefstream", "static_configs": [{"targets": targets}]}],
    }
    (directory / "prometheus.yml").write_text(json.dumps(config))
    command = [
        find_program("prometheus"),
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=directory)
    try:
        yield lambda path: json.loads(fetch_text(port, f"api/v1/{path}") or "{}").get("data", {})
    finally:
        process.kill()
        process.wait()
