"""The AR engine's kernel: summarises each window of each channel, and fits them in batches."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.simd import LANES, Pointer, allocate_lanes, get_pointer, pad_count
from eefstream.models.ar.config import ArConfig
from eefstream.models.ar.fitting import ArOutputs, WindowBatch, fit_batch
from eefstream.models.ar.lag_sums import (
    build_row_weights,
    copy_floats,
    count_lags,
    get_header,
    get_summary_size,
    merge_summaries,
    push_hop_summary,
    summarise_rows,
)

# The arguments of `fit_windows` for single rectangular windows, and for an unused output.
UNIT_WEIGHTS, NO_LAG_SUMS, NO_TABLE = build_row_weights(1.0), np.empty((0, 0)), np.empty((0, 0, 0))


@register_helper
def _summarise_sliding_window(
    out: Pointer, x: Pointer, frame: int, state: Pointer, config: ArConfig, weights: Pointer
) -> None:
    """Summarise rows P..N-1 of the window at `x`: whole hops, then the start of one more."""
    hop, order, demean = config.hop, config.max_order, config.demean
    hop_count, remainder = divmod(config.window - order, hop)
    if not hop_count:
        summarise_rows(out, get_pointer(x, order), remainder, order, weights, demean)
        return
    lag_count, size = count_lags(order), get_summary_size(order)
    partial_hop, queue = state, get_pointer(state, size)
    newest = get_pointer(allocate_lanes(size // LANES), 0)
    if remainder and not frame:
        summarise_rows(partial_hop, get_pointer(x, order), remainder, order, weights, demean)
    for step in range(hop_count - 1 if frame else 0, hop_count):
        rows = get_pointer(x, order + step * hop)
        summarise_rows(
            newest, get_pointer(rows, remainder), hop - remainder, order, weights, demean
        )
        if remainder:
            merge_summaries(newest, partial_hop, newest, lag_count)
            summarise_rows(partial_hop, get_pointer(rows, hop), remainder, order, weights, demean)
        push_hop_summary(out, queue, hop_count, frame + step, newest, order)
    if remainder:
        merge_summaries(out, out, partial_hop, lag_count)


@register_helper
def _summarise_exponential_window(
    out: Pointer, x: Pointer, frame: int, state: Pointer, config: ArConfig, weights: Pointer
) -> None:
    """Summarise all rows so far with exponential weights. After a gap, restart at `x`.

    `state` is the running summary, followed by the first P + 1 samples since the restart.
    """
    window, hop, order, demean = config.window, config.hop, config.max_order, config.demean
    size = get_summary_size(order)
    if frame and math.isfinite(get_header(state).energy):
        summarise_rows(out, get_pointer(x, window - hop), hop, order, weights, demean)
        merge_summaries(state, state, out, count_lags(order))
    else:
        summarise_rows(state, get_pointer(x, order), window - order, order, weights, demean)
        for n in range(order + 1):
            state[size + n] = x[n]
            if not math.isfinite(x[n]):
                get_header(state).energy = math.nan
    copy_floats(out, state, size)


@compile_kernel
def fit_windows(
    config: ArConfig,
    row_weights: Floats,
    lag_sums: Floats,
    fitted_count: int,
    samples: Floats,
    start_column: int,
    output_arrays: tuple[Array, Floats, Floats, Floats, Floats],
    start_channel: int,
    stop_channel: int,
) -> None:
    """Fit the windows of `samples` (channels, columns) that start a hop apart at `start_column`.

    `lag_sums` holds each channel's state after `fitted_count` frames. `output_arrays` are the
    fields of `ArOutputs`, and their length is the number of frames.
    """
    outputs = ArOutputs(*output_arrays)
    order, frame_count = config.max_order, len(outputs.scalars)
    size, head_size = get_summary_size(order), pad_count(order + 1)
    weights, x = get_pointer(row_weights, 0), get_pointer(samples, 0)
    is_forgetting = config.forget < 1.0
    saved_heads = get_pointer(allocate_lanes(head_size), 0)
    batch = WindowBatch(
        summaries=get_pointer(allocate_lanes(size), 0),
        samples=x,
        heads=saved_heads if is_forgetting else x,
        summary_offsets=get_pointer(allocate_lanes(1), 0),
        head_offsets=get_pointer(allocate_lanes(1), 0),
        tail_offsets=get_pointer(allocate_lanes(1), 0),
        result_indices=get_pointer(allocate_lanes(1), 0),
        head_weights=get_pointer(allocate_lanes(1), 0),
    )
    slot = 0
    for channel in range(start_channel, stop_channel):
        state = get_pointer(lag_sums, channel * lag_sums.shape[1])
        for frame in range(frame_count):
            offset = channel * samples.shape[1] + start_column + frame * config.hop
            window, number = get_pointer(x, offset), fitted_count + frame
            summary = get_pointer(batch.summaries, slot * size)
            if is_forgetting:
                _summarise_exponential_window(summary, window, number, state, config, weights)
                head_offset = slot * head_size
                head_weight = math.sqrt(get_header(summary).decay / config.forget)
                head = get_pointer(saved_heads, head_offset)
                copy_floats(head, get_pointer(state, size), head_size)
            else:
                _summarise_sliding_window(summary, window, number, state, config, weights)
                head_offset, head_weight = offset, 1.0
            is_last = channel == stop_channel - 1 and frame == frame_count - 1
            # The last window also fills the unused lanes of its batch.
            for lane in range(slot, LANES if is_last else slot + 1):
                batch.summary_offsets[lane] = slot * size
                batch.head_offsets[lane] = head_offset
                batch.tail_offsets[lane] = offset + config.window - order - 1
                batch.result_indices[lane] = frame * len(samples) + channel
                batch.head_weights[lane] = head_weight
            slot += 1
            if slot == LANES or is_last:
                fit_batch(batch, config, outputs)
                slot = 0
