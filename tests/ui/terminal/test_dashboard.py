import json
import signal
import subprocess
import sys

import pytest
import soundfile

from eefstream.sources import demo
from tests.support.commands import parse_records, run_command, run_for_records, strip_source_fields
from tests.support.services import find_program, wait_until
from tests.support.signals import generate_bursts
from tests.support.terminals import ENTER_ALTERNATE_SCREEN, TerminalCommand

TRACK_STDIN = "track", "-", "--format", "f32le", "--rate", 8000


@pytest.mark.parametrize(
    "stop_input", ["q", "\x03", signal.SIGTERM], ids=["q", "Ctrl-C", "SIGTERM"]
)
def test_the_terminal_is_restored(stop_input):
    with TerminalCommand("demo") as terminal:
        terminal.wait_for("Put in at 0:00")
        terminal.press_keys(stop_input) if isinstance(
            stop_input, str
        ) else terminal.process.send_signal(stop_input)
        assert terminal.wait_for_exit() == 0
        assert "demo: " in terminal.read_screen()


def test_after_a_drawing_error_the_terminal_is_restored_and_a_sink_gets_everything(tmp_path):
    script = (
        "import runpy; from eefstream.ui.terminal.terminal import Terminal\n"
        "Terminal.size = property(lambda _: 1 / 0)\n"
        "runpy.run_module('eefstream', run_name='__main__')"
    )
    command = [sys.executable, "-c", script]
    with TerminalCommand("demo", command=command) as terminal:
        assert terminal.wait_for_exit() == 1
        assert b"ZeroDivisionError" in terminal.raw
    arguments = "demo", "--duration", 2, "--to", tmp_path / "a.jsonl"
    with TerminalCommand(*arguments, command=command) as terminal:
        assert terminal.wait_for_exit() == 1
        assert b"ZeroDivisionError" in terminal.raw
    assert parse_records((tmp_path / "a.jsonl").read_text())[-1]["samples"] == 16_000


def test_keys_and_resizing_work_while_samples_arrive_on_stdin():
    with TerminalCommand(*TRACK_STDIN, stdin=subprocess.PIPE) as terminal:
        terminal.wait_for("Waiting for samples")
        terminal.process.stdin.write(generate_bursts(7, [5]).astype("<f4").tobytes())
        terminal.process.stdin.flush()
        terminal.wait_for("△ level up")
        terminal.resize_screen(50, 12)
        terminal.press_keys("?")
        terminal.wait_for("how unusual the signal is")
        terminal.press_keys("q")
        assert terminal.wait_for_exit() == 0


def test_detections_and_errors_remain_on_the_screen_after_exit(two_bursts, tmp_path):
    with TerminalCommand("track", two_bursts, tmp_path / "absent.wav", size=(200, 24)) as terminal:
        assert terminal.wait_for_exit() == 1
        text = terminal.read_screen()
    assert text.count("level up") == 2
    assert "0:05.00  500 ms" in text
    assert "bursts.wav: 12 s at 8000 Hz, model order 1, 2 detections" in text
    assert "absent.wav: No such file" in text


def test_a_blocked_terminal_loses_no_records(tmp_path):
    data, output_path = (
        generate_bursts(60, [5, 30, 55]).astype("<f4").tobytes(),
        tmp_path / "a.jsonl",
    )
    with TerminalCommand(*TRACK_STDIN, "--to", output_path, stdin=subprocess.PIPE) as terminal:
        terminal.wait_for("Waiting for samples")
        terminal.press_keys("\x13")  # Ctrl-S
        terminal.process.stdin.write(data)
        terminal.process.stdin.close()
        wait_until(lambda: "summary" in output_path.read_text())
        terminal.press_keys("\x11")
        assert terminal.wait_for_exit() == 0
    assert strip_source_fields(parse_records(output_path.read_text())) == strip_source_fields(
        run_for_records(*TRACK_STDIN, input=data)
    )


@pytest.mark.parametrize(
    ("env", "unsupported"),
    [
        ({"NO_COLOR": "1"}, [b"[36m", b"38;", "▀".encode()]),
        ({"TERM": "xterm", "COLORTERM": ""}, [b"38;"]),
        ({"LC_ALL": "C"}, [b"\xe2", b"\xc3"]),
        ({"TERM": "dumb"}, [b"\x1b"]),
    ],
)
def test_a_terminal_receives_only_sequences_that_it_supports(env, unsupported):
    with TerminalCommand("demo", "--duration", 0.8, **env) as terminal:
        assert terminal.wait_for_exit() == 0
    assert b"order" in terminal.raw
    assert [code for code in unsupported if code in terminal.raw] == []


def test_a_stdout_target_replaces_the_dashboard(two_bursts):
    with TerminalCommand("track", two_bursts, "--to", "-") as terminal:
        assert terminal.wait_for_exit() == 0
    assert ENTER_ALTERNATE_SCREEN not in terminal.raw
    assert len(parse_records(terminal.raw, "detection")) == 2


def test_watch_restores_state_ignores_invalid_records_and_shows_offline(start, broker, tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_bursts(3.4, [3]), 8000)
    tracker = start("track", "-", "--to", broker.get_url("out"), "--to", "-", stdin=subprocess.PIPE)
    wav = (tmp_path / "a.wav").read_bytes()
    tracker.process.stdin.write(wav[:40] + b"\xff" * 4 + wav[44:])
    tracker.process.stdin.flush()
    tracker.wait_for("alarm")
    piped = start("watch", broker.get_url("out"))
    with TerminalCommand("watch", broker.get_url("out")) as terminal:
        assert "level up" in terminal.wait_for("STALLED")
        assert piped.wait_for("state")["orders"] == [1]
        state = {"type": "state", "t": 1, "state": "ok", "alarm": True, "rate": 0, "orders": [1]}
        for fields in ({}, {"rate": 9, "t": 1e300}, {"rate": 9, "stream": "\x1b[2J[b]"}):
            content = state | {"scores": [2], "stream": "bad"} | fields
            send = [find_program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(broker.port)]
            payload = json.dumps(content, separators=(",", ":"))
            subprocess.run([*send, "-t", "out/x/state", "-m", payload], check=True)
        assert "bad" not in terminal.wait_for("\\x1b[2J[b]")
        tracker.process.kill()
        terminal.wait_for("2 ALARM, OFFLINE")
        terminal.press_keys("q")
        assert terminal.wait_for_exit() == 0
    piped.wait_for("status", stream="stdin", state="offline")
    assert run_command("watch", "a.wav").returncode == 2


def test_the_demo_detects_exactly_the_events_that_it_generates():
    result = run_command("demo")
    spans = [(r["type"], r["start"], r["end"]) for r in parse_records(result.stdout) if "end" in r]
    expected = ("detection", *demo.VESSEL), ("detection", *demo.PING), ("gap", *demo.DROPOUT)
    assert spans == [pytest.approx(span, abs=0.05) for span in expected]
    ping = parse_records(result.stdout, "detection")[1]
    assert (ping["kind"], ping["peak_hz"]) == ("tone", pytest.approx(demo.PING_HZ, abs=5))
    before, vessel, after = parse_records(result.stdout, "order_change")
    assert before["order"] == after["order"] < vessel["order"]
    assert (vessel["t"], after["t"]) == pytest.approx(demo.VESSEL, abs=0.3)
    assert all(caption in result.stderr.decode() for caption in demo.DEMO_CAPTIONS.values())
