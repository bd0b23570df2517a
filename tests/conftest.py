import pytest
import soundfile
from hypothesis import settings

from tests.support.commands import BackgroundCommand, run_command
from tests.support.services import Broker, Microphone
from tests.support.signals import generate_bursts

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _compile_kernels():
    """Fill the kernel cache, so that no test sees the compilation notice or its delay."""
    assert run_command("demo", "--frames", "--duration", 1).returncode == 0


@pytest.fixture(autouse=True)
def state_directory(tmp_path_factory, monkeypatch):
    """The default state directory, which is new for each test and its subprocesses."""
    state_home = tmp_path_factory.mktemp("state_home")
    monkeypatch.setenv("XDG_STATE_HOME", str(state_home))
    return state_home / "eefstream"


@pytest.fixture
def broker():
    with Broker() as service:
        yield service


@pytest.fixture
def microphone():
    with Microphone() as service:
        yield service


@pytest.fixture
def start():
    """A function that starts a `BackgroundCommand`. Teardown kills those still running."""
    commands = []

    def start_command(*arguments, **options):
        commands.append(BackgroundCommand(*arguments, **options))
        return commands[-1]

    yield start_command
    for command in commands:
        command.process.kill()
        command.process.wait()


@pytest.fixture
def two_bursts(tmp_path):
    """12 s at 8 kHz, with loud noise from 5 to 5.5 s and from 9 to 9.5 s."""
    soundfile.write(tmp_path / "bursts.wav", generate_bursts(12, [5, 9]), 8000, "PCM_16")
    return tmp_path / "bursts.wav"
