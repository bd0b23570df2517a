"""The state machine that turns one channel's findings into one event per physical change.

    IDLE -> CONFIRMING -> OPEN -> IDLE                  the signal returns to its background
                          OPEN <-> SETTLING -> IDLE     the new state becomes the background

Durations count received samples, so that the pauses of a burst sensor do not end an event.
"""

import math
from enum import IntEnum

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.findings import (
    CLEAR_SCORE,
    FAMILY_COUNT,
    FINDING,
    RELEASE_SCORE,
    Family,
    KindCode,
    Struct,
    clear_scores,
)
from eefstream.kernels.jit import register_helper, register_inline


class Phase(IntEnum):
    """The states of the trigger."""

    IDLE = 0
    CONFIRMING = 1  # waiting for a few samples that tell an outlier from a step
    OPEN = 2
    SETTLING = 3  # the references are new, and a change that continues is the same event


class Transition(IntEnum):
    """What the trigger logs, in the order in which simultaneous ones are processed."""

    ENDED = 0
    LASTED = 1
    OVERTAKEN = 2  # by a much stronger event
    CUT_SHORT = 3
    OPENED = 4
    FOLLOWED = 5  # half a window of samples now follows the onset of a change of value
    FADED = 6  # it may have ended, and its last samples are still in the buffer


class Action(IntEnum):
    """What the tests must do after an update."""

    NONE = 0
    DISCARD = 1  # forget the samples of the event that has just ended
    ADOPT = 2  # make the current state the background


TRIGGER_CONFIG = np.dtype(
    [
        ("window", "i8"),  # all fields are in samples
        ("fade_length", "i8"),  # below the release score, after which the end is searched
        ("confirm_length", "i8"),
        ("gradual_length", "i8"),  # a change of value that only this time scale finds is a ramp
        ("lasting_length", "i8"),  # the minimum age of an event that becomes the background
    ],
    align=True,
)

TRIGGER = np.dtype(
    [
        ("findings", FINDING, FAMILY_COUNT),  # each family's latest
        ("peaks", FINDING, FAMILY_COUNT),  # each family's highest in this event
        ("channel", "i8"),
        ("index", "i8"),  # of the sample after the latest one
        ("clock", "i8"),  # samples received
        ("open_clock", "i8"),  # when the current phase OPEN or CONFIRMING began
        ("last_clock", "i8"),  # when a score was last above the release score
        ("last_index", "i8"),
        ("lasting_length", "i8"),  # for this event
        ("settling_length", "i8"),
        ("clear_length", "i8"),  # the shortest time scale with a clear score, or 0
        ("expected_score", "f8"),  # of the window family
        ("deviation_count", "f8"),  # this and the next two: of raw values, while above release
        ("deviation_sum", "f8"),
        ("deviation_squares", "f8"),
        ("recent_deviation", "f8"),  # averaged over the last few blocks
        ("opening_kind", "i1"),
        ("phase", "i1"),
        ("transition", "i1"),  # only set in a logged copy
        ("has_faded", "?"),
        ("awaits_samples", "?"),  # FOLLOWED is still to be logged
        ("is_armed", "?"),  # the warm-up is over
    ],
    align=True,
)

_MIN_MEAN_SHARE = 0.3  # of the squared deviation, that the mean explains in a change of value
_OVERTAKE_RATIO = 30.0  # a jump of the window score by this factor is another event
_RESUME_SCORE = 0.8  # after a fade; noise exceeds RELEASE_SCORE too often
_GRADUAL_SCORE = 2.0  # a change that continues crosses the threshold with less than this
_FLATLINE = Family.FLATLINE.value
_IDLE, _CONFIRMING = Phase.IDLE.value, Phase.CONFIRMING.value
_OPEN, _SETTLING = Phase.OPEN.value, Phase.SETTLING.value


def compute_log_capacity(sample_count: int, fade_length: int) -> int:
    """Return the most transitions that one channel can log in `sample_count` samples."""
    return 5 * (sample_count // fade_length + 3)


@register_inline
def is_event_open(trigger: Struct) -> bool:
    """Return whether the references of `trigger`'s channel must not learn."""
    return trigger.phase in (_CONFIRMING, _OPEN)


@register_inline
def find_leader(findings: Array) -> int:
    """Return the family with the highest score in `findings`."""
    leader, best_score = 0, findings[0].score
    for family in range(1, FAMILY_COUNT):
        if findings[family].score > best_score:
            leader, best_score = family, findings[family].score
    return leader


@register_helper
def log_transition(trigger: Struct, transition: int, log: Array, counter: Array) -> None:
    """Append a copy of `trigger` to `log`, whose length so far is `counter[0]`."""
    trigger.transition = transition
    log[counter[0]] = trigger
    counter[0] += 1


@register_helper
def close_event(trigger: Struct, transition: int, log: Array, counter: Array) -> None:
    """End the event of `trigger`, and log `transition`."""
    if trigger.phase == _CONFIRMING:
        log_transition(trigger, Transition.OPENED.value, log, counter)
    log_transition(trigger, transition, log, counter)
    trigger.phase, trigger.clear_length = _IDLE, 0
    clear_scores(trigger.peaks)


@register_helper
def _update_peaks(trigger: Struct) -> bool:
    """Record each family's peak. Return whether a finding with a fixed reference is active."""
    is_held = False
    for family in range(FAMILY_COUNT):
        finding = trigger.findings[family]
        if finding.score <= RELEASE_SCORE:
            continue
        is_held |= finding.is_held
        if finding.score > trigger.peaks[family].score:
            trigger.peaks[family] = finding
        is_shorter = not trigger.clear_length or finding.length < trigger.clear_length
        if finding.score >= CLEAR_SCORE and is_shorter:
            trigger.clear_length = finding.length
    return is_held


@register_inline
def _is_gradual(config: Struct, finding: Struct) -> bool:
    if finding.kind in (KindCode.MEAN_UP.value, KindCode.MEAN_DOWN.value):
        return finding.length >= config.gradual_length
    return finding.length > config.window and finding.kind != KindCode.TONE.value


@register_inline
def is_change_of_value(trigger: Struct) -> bool:
    """Return whether the mean explains much of the open event's deviation from the reference."""
    explained = trigger["deviation_sum"] ** 2 / max(trigger["deviation_count"], 1.0)
    return explained > _MIN_MEAN_SHARE * trigger["deviation_squares"]


@register_inline
def _is_recovering(trigger: Struct) -> bool:
    """Return whether the event is over, although windows and longer scales still contain it."""
    if is_change_of_value(trigger):
        return trigger.recent_deviation * trigger.deviation_count / trigger.deviation_sum < 0.3
    peak = trigger.peaks[Family.WINDOW.value].score
    return peak > CLEAR_SCORE and trigger.findings[Family.WINDOW.value].score < 0.1 * peak


@register_helper
def _open_event(trigger: Struct, config: Struct, leader: int) -> None:
    finding = trigger.findings[leader]
    trigger.open_clock = trigger.clock
    trigger.expected_score = math.inf
    # A transient must have time to leave the time scale that found it.
    trigger.lasting_length = max(config.lasting_length, 2 * finding.length)
    if trigger.phase != _SETTLING:
        trigger.settling_length = trigger.lasting_length
    if _is_gradual(config, finding):
        # A ramp that goes on is found again only when the new references have aged.
        length = max(3 * config.lasting_length, 8 * finding.length)
        trigger.settling_length = max(trigger.settling_length, length)
    if trigger.phase == _SETTLING:
        trigger.phase = _OPEN
    else:
        trigger.phase, trigger.opening_kind = _CONFIRMING, finding.kind
        trigger.deviation_count = trigger.deviation_sum = trigger.deviation_squares = 0.0


@register_inline
def _is_continuation(trigger: Struct, config: Struct, finding: Struct) -> bool:
    """Return whether `finding` is more of the change that `trigger` has adopted."""
    is_gradual = _is_gradual(config, finding)
    if KindCode.SHAPE.value in (finding.kind, trigger.opening_kind):
        return is_gradual
    is_same_kind = finding.kind == trigger.opening_kind != KindCode.IMPULSE.value
    return is_same_kind and (is_gradual or finding.score < _GRADUAL_SCORE)


@register_helper
def _is_overtaken(trigger: Struct, config: Struct) -> bool:
    """Return whether something much stronger has begun inside an open event."""
    score, peak = trigger.findings[0].score, max(trigger.peaks[0].score, 0.3)
    is_newly_stuck = trigger.findings[_FLATLINE].score > 1.0 and not trigger.peaks[_FLATLINE].score
    if trigger.clock - trigger.open_clock <= config.window:
        trigger.expected_score = max(peak, score)
    elif is_newly_stuck or score > _OVERTAKE_RATIO * trigger.expected_score:
        return True
    elif not trigger.clock % max(config.window // 4, 1):
        trigger.expected_score = min(max(peak, score), 3.0 * trigger.expected_score)
    return False


@register_inline
def _get_hold_length(trigger: Struct, config: Struct) -> int:
    """Return how long the scores must stay low before the event ends."""
    # The spectral tests see an outlier only when it reaches the centre of a window.
    min_length = max(2 * config.fade_length, 3 * config.window // 4)
    if trigger.peaks[_FLATLINE].score:
        return min_length
    # A long event, such as an earthquake's coda, flickers for longer.
    duration = trigger.last_clock - trigger.open_clock
    return min_length + min(duration // 4, 6 * config.fade_length)


@register_helper
def update_trigger(trigger: Struct, config: Struct, log: Array, counter: Array) -> int:
    """Advance `trigger` to its current findings, log any transition, and return an `Action`."""
    leader = find_leader(trigger.findings)
    finding = trigger.findings[leader]
    if trigger.phase == _SETTLING:
        has_settled = trigger.clock - trigger.last_clock >= trigger.settling_length
        if not _is_continuation(trigger, config, finding) if finding.score > 1.0 else has_settled:
            close_event(trigger, Transition.LASTED.value, log, counter)
    elif trigger.phase == _OPEN and _is_overtaken(trigger, config):
        close_event(trigger, Transition.OVERTAKEN.value, log, counter)
    if not is_event_open(trigger):
        if finding.score <= 1.0:
            return Action.NONE.value
        _open_event(trigger, config, leader)

    is_held = _update_peaks(trigger)
    age, quiet_length = trigger.clock - trigger.open_clock, trigger.clock - trigger.last_clock
    is_active = finding.score > (_RESUME_SCORE if trigger.has_faded else RELEASE_SCORE)
    if is_active:
        trigger.last_clock, trigger.last_index = trigger.clock, trigger.index
        trigger.has_faded = False
    if trigger.awaits_samples and trigger.phase == _OPEN and 2 * age >= config.window:
        trigger.awaits_samples = False
        log_transition(trigger, Transition.FOLLOWED.value, log, counter)
    if trigger.phase == _CONFIRMING:
        mean = trigger.peaks[Family.MEAN.value]
        if age >= config.confirm_length or not (mean.score > 1.0 and mean.length <= 16):
            log_transition(trigger, Transition.OPENED.value, log, counter)
            trigger.phase, trigger.awaits_samples = _OPEN, mean.score > 1.0
    elif is_active:
        is_over = age < 2 * trigger.lasting_length and _is_recovering(trigger)
        if age >= trigger.lasting_length and not (is_held or is_over):
            trigger.phase, trigger.clear_length = _SETTLING, 0
            return Action.ADOPT.value
    elif not trigger.has_faded:
        if quiet_length >= config.fade_length:
            trigger.has_faded = True
            log_transition(trigger, Transition.FADED.value, log, counter)
    elif quiet_length >= _get_hold_length(trigger, config):
        close_event(trigger, Transition.ENDED.value, log, counter)
        return Action.DISCARD.value
    return Action.NONE.value


def close_triggers(triggers: Array, end_index: int) -> Array:
    """Return the transitions that end the events of `triggers` at sample `end_index`."""
    rows = triggers[triggers["phase"] != Phase.IDLE]
    rows["index"] = end_index
    opened = rows[rows["phase"] == Phase.CONFIRMING]
    opened["transition"] = Transition.OPENED
    is_settling = rows["phase"] == Phase.SETTLING
    rows["transition"] = np.where(is_settling, Transition.LASTED, Transition.CUT_SHORT)
    return np.concatenate([opened, rows], dtype=TRIGGER)
