"""The simulations of Kay (2005, section VIII). Each returns P(correct order) by rule."""

import numpy as np

from eefstream import select_linear, select_order, select_polynomial, select_sinusoids
from tests.support.signals import KAY_AR4, generate_ar_process, generate_white_noise

FREQUENCIES = 0.10 + 0.01 * np.arange(8)


def _measure_rule_accuracy(select, order, rules=("eef", "mdl", "cme")):
    return {rule: np.mean(select(rule=rule, pfa=1).order == order) for rule in rules}


def _add_noise(signal, trial_count, variance):
    return signal + np.sqrt(variance) * generate_white_noise(
        (trial_count, len(signal)), seed=len(signal)
    )


def _build_cosine_columns(length):
    return np.cos(2 * np.pi * np.outer(np.arange(length), FREQUENCIES))


def simulate_parabola(length, trial_count, variance=100):
    n = np.arange(length)
    x = _add_noise(0.4 * n + 0.1 * n**2, trial_count, variance)
    return _measure_rule_accuracy(
        lambda **options: select_polynomial(x, n, 9, variance, **options), 3
    )


def simulate_cosines(length, trial_count, variance=10):
    columns = _build_cosine_columns(length)
    x = _add_noise(columns[:, :3].sum(axis=1), trial_count, variance)
    return _measure_rule_accuracy(
        lambda **options: select_linear(x, columns, variance, **options), 3
    )


def simulate_sinusoids(length, trial_count):
    x = _add_noise(_build_cosine_columns(length)[:, :3].sum(axis=1), trial_count, 10)
    return _measure_rule_accuracy(
        lambda **options: select_sinusoids(x, FREQUENCIES, 1, 10, demean=False, **options), 3
    )


def simulate_strong_ar(length, trial_count, a=KAY_AR4):
    x = generate_ar_process(a, length, seed=length, records=[trial_count])
    return _measure_rule_accuracy(
        lambda **options: select_order(x, 10, demean=False, **options), len(a) - 1, ("eef", "mdl")
    )


def simulate_weak_ar(length, trial_count):
    return simulate_strong_ar(length, trial_count, [1, -0.3, 0.2])


def generate_tone(frequency, decibels, length=512, phase=0.0):
    """Return a sinusoid at `frequency` (cycles/sample), with an SNR of `decibels` in unit noise."""
    return np.sqrt(2 * 10 ** (decibels / 10)) * np.cos(
        2 * np.pi * frequency * np.arange(length) + phase
    )


def _generate_tones_in_noise(random, bins, decibels):
    first = random.uniform(0.02, 0.2)
    waves = (generate_tone(first + k / 512, decibels, phase=random.uniform(0, 7)) for k in bins)
    return random.standard_normal(512) + sum(waves)


def _build_ar_generator(a):
    return lambda random: generate_ar_process(a, 512, seed=random.integers(2**32))


# Name: (generator of 512 samples, tone count, minimum probability of the correct count).
TONE_CASES = {
    "white noise": (lambda r: _generate_tones_in_noise(r, [], 0), 0, 0.97),
    "three at -6 dB": (
        lambda r: _generate_tones_in_noise(r, r.uniform(3, 70, 3).cumsum() / 1.5, -6),
        3,
        0.95,
    ),
    "two at 17 dB, half a bin apart": (lambda r: _generate_tones_in_noise(r, [0, 0.5], 17), 2, 0.9),
    "one at 80 dB": (lambda r: _generate_tones_in_noise(r, [0], 80), 1, 0.95),
    "red noise": (_build_ar_generator([1, -0.95]), 0, 0.95),
    "Kay's AR(4) noise": (_build_ar_generator(KAY_AR4), 0, 0.95),
}


def measure_count_accuracy(find, case, trial_count):
    (generate_record, count, _), random = TONE_CASES[case], np.random.default_rng(0)
    return np.mean([len(find(generate_record(random))) == count for _ in range(trial_count)])


def measure_frequency_error(find, decibels, trial_count):
    """Return the RMS frequency error of one tone, divided by the Cramér-Rao bound."""
    random, errors = np.random.default_rng(0), []
    for frequency, phase in random.uniform((0.05, 0), (0.45, 7), (trial_count, 2)):
        found = find(random.standard_normal(512) + generate_tone(frequency, decibels, phase=phase))
        errors += [np.abs(found - frequency).min()] if len(found) else []
    bound = 12 / ((2 * np.pi) ** 2 * 10 ** (decibels / 10) * 512 * (512**2 - 1))
    return np.sqrt(np.mean(np.square(errors)) / bound)
