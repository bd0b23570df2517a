"""The models that `Tracker(model=...)` can name."""

from typing import Any

from eefstream.models.base import Model
from eefstream.registry import Registry

MODELS = Registry[type[Model]](
    "model",
    {
        "ar": "eefstream.models.ar.model:ArModel",
        "tones": "eefstream.models.tones.model:TonesModel",
        "harmonics": "eefstream.models.harmonics.model:HarmonicsModel",
    },
)

_WARM_UP_WINDOW = 256


def get_warm_up_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return keywords, with `rate`, for a small `Tracker` that runs the kernels of `options`."""
    model_type = MODELS.load_entry(options.get("model", "ar"))
    options = model_type.adapt_warm_up_options(options)
    return options | {
        "rate": model_type.choose_example_rate(options, _WARM_UP_WINDOW),
        "window": _WARM_UP_WINDOW,
        "hop": _WARM_UP_WINDOW // 4,
        "max_order": 1,
        "band": None,
        "background": None,
        "false_alarms_per_hour": None,
    }
