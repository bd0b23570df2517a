"""The examples in the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_example(page, heading):
    """Return the first Python block under `heading` in `page`, a path relative to `ROOT`."""
    text = (ROOT / page).read_text("utf-8").partition(f"## {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
