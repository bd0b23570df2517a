from eefstream import Tracker
from eefstream.streams import Output
from eefstream.ui.report.page import create_report_history, render_report
from tests.support.records import TEMPERATURE_FIELDS, create_alarm, create_detection
from tests.support.screens import create_block
from tests.support.signals import generate_white_noise


def test_charts_are_headed_by_source_channel_numbers_and_names_are_escaped():
    block = create_block("<b>", generate_white_noise((9000, 2)), channel_numbers=(5, 2))
    update = Tracker(block.rate).push(block.samples)
    stream = create_report_history(block.stream, chart_count=2)
    stream.add_output(Output(block.stream, [], block, update))
    page = render_report([stream], [], stream_count=1, detection_count=0, is_running=False)
    assert "<h1>&lt;b&gt;</h1>" in page
    assert page.index("<h3>channel 5</h3>") < page.index("<h3>channel 2</h3>")
    assert page.count(">Spectrogram<") == 2


def test_an_open_alarm_is_described_and_shaded_from_its_start():
    block = create_block("a", generate_white_noise(16_000))
    alarm = create_alarm("mean_up", **TEMPERATURE_FIELDS | {"channel_names": ["<i>"]})
    stream = create_report_history("a", chart_count=1)
    stream.add_output(Output("a", [alarm], block, Tracker(block.rate).push(block.samples)))
    detection = create_detection("shape", start=0.0, end=0.5, snr_db=6.1, low_hz=5, high_hz=90)
    page = render_report(
        [stream], [(detection, stream)], stream_count=1, detection_count=1, is_running=True
    )
    assert "Alarm since 0:01.00:</b> &lt;i&gt; mean up 60 to 95" in page
    assert '<rect class="event" x="582.0" y="434" width="512.0"' in page
    assert '<td>shape +6.1 dB</td><td class="number">5-90 Hz</td>' in page
