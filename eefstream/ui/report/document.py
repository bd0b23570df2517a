"""The parts that every report page shares: its head, escaping and tables."""

from collections.abc import Collection, Iterator
from html import escape

from eefstream.text import escape_control_characters

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; background: #fff;
  max-width: 1114px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1.15em; margin: 1.6em 0 0 }
h3 { font-size: 1em; margin: 1em 0 0 } p { margin: .2em 0 .8em; color: #55616e }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em 1.4em .2em 0; text-align: left; border-bottom: 1px solid #e3e7eb }
.number { text-align: right }
text { font-size: 12px; fill: #55616e } .title { font-weight: 600; fill: #1d2733 }
.end { text-anchor: end } .middle { text-anchor: middle }
path, .frame { fill: none } .frame { stroke: #b8c0c8 } .grid { stroke: #e3e7eb }
.order { stroke: #0072b2; stroke-width: 2 } .score { stroke: #0072b2 }
.threshold { stroke: #d55e00; stroke-dasharray: 5 4 } .event { fill: #d55e00; opacity: .3 }
path.curve { stroke: currentColor; stroke-width: 2 } text.curve { fill: currentColor }
.range { stroke: #8fbfdc } .active { color: #b3400a }
</style>
"""


def escape_text(text: str) -> str:
    """Return the user's `text` as HTML."""
    return escape(escape_control_characters(text))


def render_head(title: str) -> str:
    """Return the start of a page, up to its heading. `title` is plain text."""
    return f"{_HEAD}<title>{escape_text(title)}</title><h1>{escape_text(title)}</h1>"


def render_table(columns: dict[str, list[str]], number_columns: Collection[str]) -> Iterator[str]:
    """Yield a table of `columns`, plain text by heading. `number_columns` are right-aligned."""
    attributes = [' class="number"' if heading in number_columns else "" for heading in columns]
    yield "<table>"
    for index, row in enumerate([list(columns), *zip(*columns.values(), strict=True)]):
        tag, cells = "td" if index else "th", zip(attributes, map(escape_text, row), strict=True)
        yield "<tr>" + "".join(f"<{tag}{attribute}>{text}</{tag}>" for attribute, text in cells)
    yield "</table>"
