"""Track the model order of a signal with Kay's EEF rule, and detect when the signal changes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eefstream.errors import InputError as InputError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from eefstream.detectors.glrt.background import Background as Background
    from eefstream.models.ar.selection import Selection as Selection
    from eefstream.models.ar.selection import select_order as select_order
    from eefstream.models.tones.tones import find_tones as find_tones
    from eefstream.theory.curves import select_polynomial as select_polynomial
    from eefstream.theory.curves import select_sinusoids as select_sinusoids
    from eefstream.theory.evidence import laplace_evidence as laplace_evidence
    from eefstream.theory.families import EmbeddedFamily as EmbeddedFamily
    from eefstream.theory.families import ReducedFamily as ReducedFamily
    from eefstream.theory.gaussian import Gaussian as Gaussian
    from eefstream.theory.glrt import f_test as f_test
    from eefstream.theory.glrt import mean_detection_probability as mean_detection_probability
    from eefstream.theory.glrt import mean_test as mean_test
    from eefstream.theory.glrt import multi_alternative_test as multi_alternative_test
    from eefstream.theory.glrt import t_test as t_test
    from eefstream.theory.glrt import wilks_test as wilks_test
    from eefstream.theory.linear import select_linear as select_linear
    from eefstream.theory.selection import select_model as select_model
    from eefstream.tracking.tracker import Tracker as Tracker
    from eefstream.tracking.update import Update as Update

# Loaded on first use, so that `eefstream --help` does not wait for Numba.
_MODULES = {
    "errors": "InputError",
    "theory.selection": "select_model",
    "theory.curves": "select_polynomial select_sinusoids",
    "theory.evidence": "laplace_evidence",
    "theory.families": "EmbeddedFamily ReducedFamily",
    "theory.gaussian": "Gaussian",
    "theory.glrt": "f_test mean_detection_probability mean_test multi_alternative_test t_test "
    "wilks_test",
    "theory.linear": "select_linear",
    "models.ar.selection": "Selection select_order",
    "detectors.glrt.background": "Background",
    "models.tones.tones": "find_tones",
    "tracking.tracker": "Tracker",
    "tracking.update": "Update",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_HOMES)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
