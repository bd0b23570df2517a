"""Install what the tests need into .venv, then lint, check types and imports, and test.

On Debian that includes a broker, Prometheus and a virtual microphone. Arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")

PACKAGES = ["mosquitto", "libportaudio2", "libasound2-plugins", "pulseaudio", "pulseaudio-utils"]
PACKAGES += ["mosquitto-clients", "openssl"]
# Unpacked, because installing it would start a service that listens on every interface.
PROMETHEUS_DIRECTORY = ROOT / ".venv" / "prometheus"


def run_or_exit(*command: str | Path) -> None:
    print("+", *command, flush=True)
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install_services() -> None:
    """Install Debian's packages if that needs no password. Without them, their tests skip."""
    if not shutil.which("apt-get"):
        return
    if subprocess.run(["dpkg", "--status", *PACKAGES], capture_output=True).returncode == 0:
        return
    root_prefix = ["env"] if os.geteuid() == 0 else ["sudo", "--non-interactive", "env"]
    install_command = ["apt-get", "install", "-qq", "--no-install-recommends", *PACKAGES]
    for command in (["apt-get", "update", "-qq"], install_command):
        if not shutil.which(root_prefix[0]) or subprocess.call(
            [*root_prefix, "DEBIAN_FRONTEND=noninteractive", *command]
        ):
            print("could not run:", *command)


def install_prometheus() -> None:
    """Unpack Debian's prometheus and promtool into .venv, and add them to PATH."""
    directory = PROMETHEUS_DIRECTORY / "usr" / "bin"
    os.environ["PATH"] += f"{os.pathsep}{directory}"
    if (shutil.which("prometheus") and shutil.which("promtool")) or not shutil.which("apt-get"):
        return
    if os.geteuid() == 0:  # the package lists of a container image are often empty
        subprocess.call(["apt-get", "update", "-qq"])
    with tempfile.TemporaryDirectory() as download_directory:
        for name in ("prometheus", "promtool"):  # promtool is a separate package after Debian 12
            if not shutil.which(name):
                subprocess.call(["apt-get", "download", "-qq", name], cwd=download_directory)
                for package in Path(download_directory).glob(f"{name}_*.deb"):
                    run_or_exit("dpkg-deb", "--extract", package, PROMETHEUS_DIRECTORY)


if __name__ == "__main__":
    install_services()
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True)
    install_prometheus()
    run_or_exit(BIN / "python", "-m", "pip", "install", "--quiet", "--editable", ".[test]")
    run_or_exit(BIN / "ruff", "check", ".")
    run_or_exit(BIN / "ruff", "format", "--check", ".")
    run_or_exit(BIN / "mypy")
    run_or_exit(BIN / "lint-imports")
    run_or_exit(BIN / "pytest", *sys.argv[1:])
