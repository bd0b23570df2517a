"""The default detector's kernel: runs each test when its samples are complete."""

from eefstream.arrays import Array, Floats
from eefstream.detectors.findings import Family, Struct
from eefstream.detectors.glrt.adaptation import (
    adopt_current_state,
    discard_event_samples,
    limit_recurring_scores,
    record_event_peaks,
)
from eefstream.detectors.glrt.constant_runs import check_constant_run
from eefstream.detectors.glrt.model_test import run_model_test
from eefstream.detectors.glrt.signal_quality import (
    MAX_MAGNITUDE,
    check_clipping,
    summarise_block,
    update_runs,
)
from eefstream.detectors.glrt.state import (
    MODEL_ORDER,
    SPECTRA_ROWS,
    WARM_UP_STEPS,
    Context,
    Mode,
    get_spectra,
    get_tone_spectra,
)
from eefstream.detectors.glrt.tone_test import run_tone_test
from eefstream.detectors.glrt.value_tests import run_value_tests
from eefstream.detectors.glrt.window_learning import update_whitener
from eefstream.detectors.glrt.window_test import run_window_step
from eefstream.detectors.trigger import Action, Phase, find_leader, update_trigger
from eefstream.kernels.jit import compile_kernel, register_driver, register_inline
from eefstream.kernels.simd import get_pointer
from eefstream.states import ChannelState


@register_driver
def _run_spectral_tests(context: Context) -> None:
    """Run the tests whose windows end at the latest sample, which ends a step."""
    config, state, index = context.config, context.state, context.state.trigger.index
    length = index - state.quality.segment_start
    # Neither a gap nor a stuck run is in this many of the latest samples.
    clean_length = min(length, index - state.quality.blind_until + config.window)
    if clean_length < config.window:
        return
    if config.mode == Mode.HOLD.value and not context.spectra.whitener[0]:
        update_whitener(context)
    if state.quality.has_repeats:
        state.quality.has_repeats = False
        check_clipping(state.quality, get_pointer(context.samples, index), config.window)
    run_window_step(context)
    is_tone_due = not length & (config.tone_size - 1) and clean_length >= config.tone_size
    if is_tone_due and state.window.gain:
        run_tone_test(context)
    row_count = min(config.model_block_length, clean_length - MODEL_ORDER)
    is_model_due = not length & (config.model_block_length - 1) and row_count > 2 * MODEL_ORDER
    if is_model_due and config.tests_model:
        run_model_test(context, row_count)


@register_driver
def _update_trigger(context: Context) -> None:
    config, state, trigger = context.config, context.state, context.state.trigger
    if config.is_telemetry:
        limit_recurring_scores(state)
    leader = trigger.findings[find_leader(trigger.findings)]
    # Below their thresholds, the scores that long time scales hold would hide each window's own.
    shown = (
        leader if leader.score > 1.0 or config.is_slow else trigger.findings[Family.WINDOW.value]
    )
    if shown.score and (not state.has_result or shown.score * state.threshold > state.statistic):
        state.statistic, state.threshold = shown.score * shown.threshold, shown.threshold
    elif not state.has_result:
        state.statistic = 0.0
    state.has_result = True
    is_idle = trigger.phase == Phase.IDLE.value and leader.score <= 1.0
    if is_idle or config.mode == Mode.LEARN.value:
        return
    had_faded = trigger.has_faded
    action = update_trigger(trigger, config.trigger, context.log, context.log_counter)
    if config.is_telemetry and (trigger.has_faded > had_faded or action == Action.ADOPT.value):
        record_event_peaks(state)
    if action == Action.DISCARD.value:
        discard_event_samples(context)
    elif action == Action.ADOPT.value:
        adopt_current_state(context)


@register_driver
def _process_samples(context: Context, end_index: int) -> None:
    """Process every complete block before sample `end_index`."""
    config, state = context.config, context.state
    quality, trigger, length = state.quality, state.trigger, config.block_length
    while quality.next_index + length <= end_index:
        x = get_pointer(context.samples, quality.next_index)
        block = summarise_block(x, length)
        if not (abs(block.mean) < MAX_MAGNITUDE and block.variance < MAX_MAGNITUDE**2):
            # Blocks and steps start again after the last missing sample.
            skipped_count = length
            while skipped_count > 1 and abs(x[skipped_count - 1]) < MAX_MAGNITUDE:
                skipped_count -= 1
            quality.next_index = quality.segment_start = quality.next_index + skipped_count
            continue
        update_runs(quality, x, length, block.smallest_step, trigger.is_armed)
        trigger.index = quality.next_index = quality.next_index + length
        trigger.clock += length
        quality.has_repeats |= block.has_repeats
        if check_constant_run(context, block):
            quality.active_count += length
            if not config.has_band:
                run_value_tests(context, block.mean, block.variance)
            if not (trigger.index - quality.segment_start) & (config.window // 4 - 1):
                _run_spectral_tests(context)
        if trigger.is_armed:
            _update_trigger(context)
        trigger.is_armed |= quality.active_count >= config.warm_up_length


@register_inline
def _write_result(
    result: Struct, model_state: int, state: Struct, config: Struct, end: int
) -> None:
    """Give a frame that ends at sample `end` the best finding since the previous frame."""
    result.statistic, result.threshold = state.statistic, state.threshold
    state.has_result = False
    quality, result.state = state.quality, ChannelState.OK.value
    is_window_ready = config.is_slow or state.window.step_count >= WARM_UP_STEPS
    if model_state == ChannelState.GAP.value:
        result.state, result.statistic = model_state, 0.0
    elif quality.is_stuck and model_state == ChannelState.FLAT.value:
        result.state = ChannelState.FLAT.value
    elif not (state.trigger.is_armed and is_window_ready):
        result.state, result.statistic = ChannelState.WARMING.value, 0.0
    elif end < quality.clipped_until:
        result.state = ChannelState.CLIPPED.value


@compile_kernel
def scan_channels(
    configs: Array,
    tables: tuple[Array, Array, Array],
    channel_arrays: tuple[Array, Array, Floats],
    samples: Floats,
    indices: tuple[int, int, int, int, int],
    frames: Array,
    results: Array,
    log: Array,
    log_counter: Array,
    start_channel: int,
    stop_channel: int,
) -> int:
    """Test the new samples of some channels, fill their `results`, and log their transitions.

    Args:
        configs: One CONFIG.
        tables: The FFT tables of the window and of the long transform, and the bin tables.
        channel_arrays: Each channel's CHANNEL_STATE, float32 vectors and seasonal slot means.
        samples: Shape (channels, columns).
        indices: The column of sample 0, the first new sample and the one after the last, the end
            of the first frame, and the hop.
        frames: The model's FRAME_RESULT, of shape (frames, channels).
        results: TEST_RESULT, of the same shape.
        log: Receives copies of triggers. `log_counter[0]` counts them, and is returned.
        start_channel: The first channel.
        stop_channel: The channel after the last.
    """
    log_counter[0] = 0
    config, (states, vectors, slot_means) = configs[0], channel_arrays
    column_offset, start_index, end_index, first_frame_end, hop = indices
    for channel in range(start_channel, stop_channel):
        state, rows = states[channel], get_pointer(vectors, channel * vectors.shape[1])
        tone_rows = get_pointer(rows, SPECTRA_ROWS * config.window // 2)
        context = Context(
            config=config,
            state=state,
            spectra=get_spectra(rows, config.window // 2),
            tones=get_tone_spectra(tone_rows, config.tone_size // 2),
            slot_means=get_pointer(slot_means, channel * slot_means.shape[1]),
            samples=get_pointer(samples, channel * samples.shape[1] + column_offset),
            fft_table=get_pointer(tables[0], 0),
            tone_fft_table=get_pointer(tables[1], 0),
            bin_tables=get_pointer(tables[2], 0),
            log=log,
            log_counter=log_counter,
        )
        # The index jumps over the part of a long gap that is only counted.
        quality = state.quality
        quality.next_index = max(quality.next_index, start_index - config.block_length)
        for frame in range(len(results) + 1):
            is_frame = frame < len(results)
            end = first_frame_end + frame * hop if is_frame else end_index
            _process_samples(context, end)
            if is_frame:
                _write_result(
                    results[frame, channel], frames[frame, channel].state, state, config, end
                )
    return log_counter[0]
