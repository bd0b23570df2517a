import subprocess

from tests.support.signals import generate_white_noise


def test_a_silent_pipe_is_absent_until_it_continues(start):
    flags = "--format", "f64le", "--rate", 8000, "--expect", "1s"
    command = start("track", "-", *flags, stdin=subprocess.PIPE)
    content = generate_white_noise(8000).astype("<f8").tobytes()
    command.process.stdin.write(content)
    command.process.stdin.flush()
    alarm = command.wait_for("alarm")
    command.process.stdin.write(content)
    command.process.stdin.close()
    assert command.wait_for_exit() == 0
    assert (alarm["kind"], alarm["start"]) == ("absent", 1)
    assert command.get_records("clear", id=alarm["id"], reason="recovered")
