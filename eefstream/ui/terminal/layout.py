"""The sizes of the panels, in cells. Capturing and drawing both depend on them."""

from typing import NamedTuple

from eefstream.ui.terminal.canvas import get_text_width, truncate_middle

AXIS_WIDTH = 7  # the labels of a vertical axis
MIN_WIDTH, MIN_HEIGHT = 36, 12
HEADER_HEIGHT = FOOTER_HEIGHT = 2
NUMBER_WIDTH = 7  # the order and the score in the channel list

_MIN_WIDTH_FOR_SIDEBAR = 76
_MIN_HEIGHT_FOR_SPECTRUM = 16
_MIN_HEIGHT_FOR_MESSAGE_ROW = 21
_MAX_BADGE_WIDTH = 16


def get_body_top(screen_height: int, has_message: bool) -> int:
    """Return the first row of the body. On a tall screen, a message has its own row above it."""
    has_message_row = has_message and screen_height >= _MIN_HEIGHT_FOR_MESSAGE_ROW
    return HEADER_HEIGHT + 1 if has_message_row else HEADER_HEIGHT


class ChannelLayout(NamedTuple):
    """From the top: the order plot, the score plot with the time axis, and the spectrum panel."""

    main_width: int
    sidebar_width: int  # 0 if the last row has the event log instead
    score_top: int
    spectrum_top: int
    spectrum_height: int  # including the waterfall; 0 if there is no such panel

    @property
    def plot_width(self) -> int:
        """The number of timeline columns in a plot."""
        return self.main_width - AXIS_WIDTH

    @property
    def spectrum_plot_height(self) -> int:
        """The rows between the spectrum panel's title and its frequency axis."""
        return min(max((self.spectrum_height - 1) // 3, 2), 7)

    @property
    def waterfall_height(self) -> int:
        """The rows below the frequency axis."""
        return self.spectrum_height - self.spectrum_plot_height - 2


def compute_channel_layout(width: int, height: int, has_spectra: bool) -> ChannelLayout:
    """Return the layout of one channel in a body of `width` by `height` cells."""
    sidebar_width = min(max(width // 4, 29), 44) if width >= _MIN_WIDTH_FOR_SIDEBAR else 0
    spectrum_top = main_height = height if sidebar_width else height - 1
    if has_spectra and main_height >= _MIN_HEIGHT_FOR_SPECTRUM:
        spectrum_top = min(main_height // 2 + (1 if main_height < 24 else 0), 21)
    return ChannelLayout(
        main_width=width - sidebar_width,
        sidebar_width=sidebar_width,
        score_top=min((spectrum_top - 1) // 2, 14),
        spectrum_top=spectrum_top,
        spectrum_height=main_height - spectrum_top,
    )


class ListLayout(NamedTuple):
    """The columns of the channel list, and the name of each visible row."""

    names: list[str]
    name_left: int
    order_left: int
    sparkline_left: int
    sparkline_width: int
    event_width: int  # 0 if there is no event column


def compute_list_layout(
    width: int, badge_length: int, row_names: list[tuple[str, str]]
) -> ListLayout:
    """Return the layout for `row_names`, which has each row's stream name and channel label."""
    badge_width = min(badge_length + 3, _MAX_BADGE_WIDTH)
    names = _truncate_names(row_names, max(width // 3, min(width - badge_width - 17, 24)))
    order_left = 2 + badge_width + max([*map(get_text_width, names), 8])
    free_width = width - order_left - 2 * NUMBER_WIDTH
    event_width = 0 if free_width < 50 else min(free_width // 2, 52)
    sparkline_left = order_left + 2 * NUMBER_WIDTH + 2
    sparkline_width = max(width - event_width - 1 - sparkline_left, 0)
    return ListLayout(
        names, 2 + badge_width, order_left, sparkline_left, sparkline_width, event_width
    )


def _truncate_names(row_names: list[tuple[str, str]], width: int) -> list[str]:
    """If a stream name exceeds `width`, omit the topic levels that all rows share."""
    topics = [stream.split("/") for stream, _ in row_names]
    if any(get_text_width(stream) > width for stream, _ in row_names):
        shared = set.intersection(*map(set, topics))
        topics = [[level for level in topic if level not in shared] or topic for topic in topics]
    return [
        truncate_middle(f"{'/'.join(topic)} {label}".rstrip(), width)
        for topic, (_, label) in zip(topics, row_names, strict=True)
    ]
