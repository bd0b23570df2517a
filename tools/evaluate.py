"""Score the default detector on real recordings and benchmarks, beside its peers.

The data directory is laid out as docs/evaluation.md describes. Needs the `bench` extra.
"""

import argparse
from pathlib import Path

from evaluation import (
    acoustics,
    benchmarks,
    envelopes,
    false_alarms,
    families,
    machines,
    missing_rows,
    operating_states,
    orders,
    seismic,
    synthetic,
)
from evaluation.table import format_header, measure_row
from timing import print_table

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data"
GROUPS = {
    "default_rate": false_alarms.generate_default_rate_cases,
    "false_alarms": false_alarms.generate_requested_rate_cases,
    "real_noise": false_alarms.generate_real_noise_cases,
    "earthquakes": seismic.generate_earthquake_cases,
    "alpine": seismic.generate_alpine_cases,
    "weak_earthquakes": seismic.generate_weak_earthquake_cases,
    "ships": acoustics.generate_ship_cases,
    "sea": acoustics.generate_sea_noise_cases,
    "tones": acoustics.generate_short_tone_cases,
    "lasting_tones": acoustics.generate_lasting_tone_cases,
    "animals": acoustics.generate_animal_call_cases,
    "clicks": synthetic.generate_click_cases,
    "mean_step": synthetic.generate_mean_step_cases,
    "bearings": machines.generate_bearing_cases,
    "states": operating_states.generate_operating_state_cases,
    "run_to_failure": machines.generate_run_to_failure_cases,
    "slow_sensors": machines.generate_slow_sensor_cases,
    "nab": benchmarks.generate_nab_cases,
    "skab": benchmarks.generate_skab_cases,
    "tssb": benchmarks.generate_tssb_cases,
    "missing_rows": missing_rows.generate_missing_row_cases,
    "envelopes": envelopes.generate_envelope_cases,
    "orders": orders.generate_order_cases,
    "families": families.generate_family_cases,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)"
    )
    parser.add_argument(
        "--data", type=Path, default=DEFAULT_DATA_DIRECTORY, metavar="DIR", help="data directory"
    )
    parser.add_argument("--no-peers", action="store_true", help="skip STA/LTA, FOCuS and ADWIN")
    arguments = parser.parse_args()
    for name in arguments.groups:
        if name not in GROUPS:
            parser.error(f"GROUP must be one of {', '.join(GROUPS)}, got {name!r}")
    return arguments


if __name__ == "__main__":
    arguments = parse_arguments()
    include_peers = not arguments.no_peers
    cases = (case for name in arguments.groups or GROUPS for case in GROUPS[name](arguments.data))
    print_table(format_header(include_peers), (measure_row(case, include_peers) for case in cases))
