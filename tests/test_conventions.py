"""Naming and design rules that ruff cannot check. A failure lists each `file:line name`."""

import ast
from functools import cache
from pathlib import Path

import pytest

from eefstream.models.registry import MODELS

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "eefstream"

# The accepted first words of a function's name. Add a verb when a new function needs it.
VERBS = frozenset(
    """
    abort accept accumulate acknowledge acquire adapt add adjust adopt advance aggregate align
    allocate analyse annotate append apply approximate assemble assert assign associate attach
    average await begin bind blend block broadcast build calculate calibrate call can cancel capture
    cast check choose claim clamp classify clear clip close coalesce coerce collect combine commit
    compact compare compile complete compose compress compute concatenate configure confirm connect
    construct consume contains convert copy correct count create crop debounce decay decimate decode
    decompose deduplicate define deinterleave delete deliver demodulate dequeue derive describe
    deserialise detach detect determine disable discard disconnect discover discretise dispatch
    divide downsample drain draw drop dump emit enable encode end enqueue ensure enter escape
    estimate evaluate evict exclude execute exit expand expect expire export extend extract
    extrapolate factorise fail feed fetch fill filter finalise find finish fit flatten flush format
    forward freeze gather generate get group grow guess handle has hash hide identify ignore import
    increment infer initialise inject insert inspect install integrate interleave interpolate
    interrupt invalidate invert invoke is iter iterate join kill launch lay learn limit list listen
    load locate lock log look make map mark mask match measure merge migrate mix monitor move
    multiply must narrow needs negate normalise notify observe open overload override pace pack pad
    parse partition patch pause peek pick play plot poll pop predict prepare prepend press print
    probe process produce project promote propagate prune publish push put quantise query queue
    quote raise rank read rebin rebuild receive recompute reconnect record recover redact redirect
    redraw reduce refine refit refresh register reject release remap remove rename render reopen
    reorder repair repeat replace replay report request require resample rescale reserve reset
    reshape resize resolve restart restore resubmit resume retry return reverse revise rewind rotate
    round route run sample sanitise save scale scan scatter schedule score scroll search seek select
    send serialise serve set shift should show shrink shut simulate skip sleep slice slide smooth
    sniff solve sort spawn splice split start stop store stream strip submit subscribe subtract sum
    summarise supervise suppress suspend swap switch synchronise synthesise take terminate test
    throttle time to toggle tokenise trace track transform translate transpose trim truncate try
    unescape unpack unwrap update use validate verify view visit wait wake walk warm warn watch
    whiten withhold wrap write yield zero zoom
    """.split()
)
# Released public functions and methods, by the path prefix that may define them.
PUBLIC_NAMES = {
    "eefstream/theory/": """
        criteria cumulant divergence estimate expected_statistic f_test fisher_information
        laplace_evidence log_density mean_detection_probability mean_test member
        multi_alternative_test statistic t_test wilks_test
    """,
    "eefstream/models/": "criteria resonances",
    "eefstream/tracking/": "background close push summary",
    "eefstream/detectors/": "from_json",
    "eefstream/pipeline.py": "run",
    "eefstream/cluster/signals.py": "dask_setup",  # the name that Dask calls
}
# Methods whose names a library fixes, in a class that has a base.
LIBRARY_METHODS = frozenset(
    """
    _missing_ _repr_html_ fileno isatty on_end on_start read readable readinto readline seekable
    writable write flush emit error _on_socket_register_write read1 _on_connect _on_disconnect
    _on_publish
    """.split()
)
EXEMPT_DECORATORS = {"property", "cached_property", "setter", "fixture", "override"}


@cache
def parse_file(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def get_last_identifier(node):
    """Return `c` for each of `c`, `a.b.c`, `a.b.c()` and `a["c"]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Call(func=function):
            return get_last_identifier(function)
    return ""


def is_exempt(function, path):
    name = function.name
    return (
        name.startswith(("test_", "pytest_"))
        or (name.startswith("__") and name.endswith("__"))
        or any(get_last_identifier(node) in EXEMPT_DECORATORS for node in function.decorator_list)
        or any(
            path.startswith(prefix) and name in names.split()
            for prefix, names in PUBLIC_NAMES.items()
        )
    )


def find_bad_function_names(nodes, path):
    """Yield functions not named verb + noun. `path` is relative to the repository."""
    library_methods = [
        member
        for node in nodes
        if isinstance(node, ast.ClassDef) and node.bases
        for member in node.body
        if getattr(member, "name", "") in LIBRARY_METHODS
    ]
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            verb, *nouns = node.name.strip("_").split("_")
            if not ((verb in VERBS and nouns) or node in library_methods or is_exempt(node, path)):
                yield node, node.name


def find_range_layouts(nodes, path):
    for node in nodes:
        match node:
            case ast.Assign(
                targets=[ast.Tuple() | ast.List() as names],
                value=ast.Call(func=ast.Name(id="range")),
            ):
                yield node, ast.unparse(names)


@cache
def get_model_class_names():
    return {
        node.name
        for path in (PACKAGE / "models").rglob("*.py")
        for node in parse_file(path)
        if isinstance(node, ast.ClassDef)
    }


def find_model_checks(nodes, path):
    """Yield type checks against a class in models/, and comparisons of a model with its name."""
    for node in nodes:
        match node:
            case (
                ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, classes])
                | ast.MatchClass(cls=classes)
            ):
                if get_model_class_names() & set(map(get_last_identifier, ast.walk(classes))):
                    yield node, ast.unparse(node)
            case ast.Compare() | ast.Match():
                subject = node.subject if isinstance(node, ast.Match) else node
                if "model" in ast.unparse(subject).lower() and has_model_name(node):
                    yield node, ast.unparse(subject)


def has_model_name(node):
    return any(
        isinstance(child, ast.Constant) and child.value in list(MODELS) for child in ast.walk(node)
    )


def assert_no_violations(find_violations, paths):
    lines = []
    for path in sorted(paths):
        relative_path = path.relative_to(ROOT).as_posix()
        violations = find_violations(parse_file(path), relative_path)
        lines += [f"{relative_path}:{node.lineno} {text}" for node, text in violations]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


@pytest.mark.parametrize("directory", ["eefstream", "tests", "tools"])
def test_functions_are_named_with_a_verb_and_a_noun(directory):
    assert_no_violations(find_bad_function_names, (ROOT / directory).rglob("*.py"))


@pytest.mark.parametrize("directory", ["eefstream", "tests", "tools"])
def test_no_layout_is_unpacked_from_a_range(directory):
    assert_no_violations(find_range_layouts, (ROOT / directory).rglob("*.py"))


def test_only_the_models_package_checks_the_type_or_name_of_a_model():
    paths = set(PACKAGE.rglob("*.py")) - set((PACKAGE / "models").rglob("*.py"))
    assert_no_violations(find_model_checks, paths)


@pytest.mark.parametrize(
    ("find_violations", "accepted", "rejected"),
    [
        (find_bad_function_names, "def get_status(): ...", "def status(): ..."),
        (find_bad_function_names, "async def _is_open(): ...", "async def _parse(): ..."),
        (find_bad_function_names, "@property\ndef row_count(): ...", "def row_count(): ..."),
        (find_bad_function_names, "class A(IO):\n def read(): ...", "class A:\n def read(): ..."),
        (find_bad_function_names, "def push_block(): ...", "def push(): ..."),
        (find_range_layouts, "ORDERS = range(2)", "MEAN, VARIANCE = range(2)"),
        (find_model_checks, "isinstance(x, Block)", "isinstance(x, Block | Selection)"),
        (find_model_checks, "key == 'tones'", "settings.model in ('ar', 'tones')"),
    ],
)
def test_each_rule_accepts_and_rejects_its_examples(find_violations, accepted, rejected):
    for source, expected_count in ((accepted, 0), (rejected, 1)):
        nodes = list(ast.walk(ast.parse(source)))
        assert len(list(find_violations(nodes, "eefstream/example.py"))) == expected_count
