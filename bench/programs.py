"""Finds the servers to compare, and describes them and the machine."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

SUANPAN = "Suanpan"
REDIS = "Redis"
VALKEY = "Valkey"
KVROCKS = "Kvrocks"
CONDA_PACKAGES = {REDIS: ("redis-server", "8.8"), VALKEY: ("valkey-server", "9.1"),
                  KVROCKS: ("kvrocks", "2.14")}


@dataclass(frozen=True)
class Program:
    name: str
    path: Path

    @property
    def is_peer(self) -> bool:
        return self.name != SUANPAN

    def describe(self) -> str:
        banner = subprocess.run([self.path, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"\d+\.\d+\.\d+", banner)
        text = f"{self.name} {version[0] if version else '(unknown version)'}"
        if not self.is_peer and (ROOT / ".git").exists():
            command = ["git", "describe", "--always", "--dirty"]
            text += f" at {subprocess.check_output(command, cwd=ROOT, text=True).strip()}"
        return text


def install_peer(name: str) -> str | None:
    """Each peer gets a prefix of its own, since both packages hold a `redis-server`."""
    package, version = CONDA_PACKAGES[name]
    prefix = BUILD / "peers" / package
    path = prefix / "bin" / package
    if not path.exists() and shutil.which("micromamba"):
        print(f"Installing {package} {version} from conda-forge", file=sys.stderr)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels",
                        "--channel", "conda-forge", f"{package}={version}"], stdout=sys.stderr)
    return str(path) if path.exists() else None


def find_peers(named: dict[str, Path | None]) -> list[Program]:
    """The peers that were named; or else conda-forge's, and for any that is missing, the one on PATH."""
    if any(named.values()):
        return [Program(name, path) for name, path in named.items() if path]
    return [Program(name, Path(found)) for name in named
            if (found := install_peer(name) or shutil.which(CONDA_PACKAGES[name][0]))]


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB, "
            f"Linux {platform.release()}")
