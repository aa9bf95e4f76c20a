"""A server under test: its process, its folder, and what the kernel says of it."""

import contextlib
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import redis

from bench.programs import Program

PEER_OPTIONS = ("--save", "", "--appendonly", "yes", "--auto-aof-rewrite-percentage", "0")
NO_SNAPSHOTS = ("--snapshot-after-log", "0", "--save", "")
PATIENCE_SECONDS = 300
# Lets memory be returned, and the log reach its file: a peer puts that off for up to two seconds.
SETTLE_SECONDS = 3


class Failure(Exception):
    """A workload went wrong on one server."""


def wait_until(condition: Callable[[], object], what: str, interval_seconds: float = 0.01) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {PATIENCE_SECONDS} seconds for {what}")
        time.sleep(interval_seconds)


def pinned(core: int) -> list[str]:
    return ["taskset", "--cpu-list", str(core)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def memory_bytes(pid: int, fields: str) -> int:
    """The sum of the fields that match, from a walk of the page tables; /proc's counters only estimate."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", rollup, re.MULTILINE)))


class Server:
    def __init__(self, program: Program, folder: Path, core: int, suanpan_options: Sequence[str]) -> None:
        self.program = program
        self.name = program.name
        self.folder = folder / "data"
        self.folder.mkdir(parents=True)
        self.output = folder / "output"
        self.core = core
        self.options = PEER_OPTIONS if program.is_peer else suanpan_options
        self.port = free_port()
        self.client = redis.Redis("127.0.0.1", self.port, socket_timeout=PATIENCE_SECONDS)
        self.process: subprocess.Popen[bytes] | None = None
        self.empty_bytes = 0  # resident before any data
        self.failure = ""  # why it cannot be measured

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def start(self, *options: str) -> None:
        """Returns once the data is loaded."""
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(
                [*pinned(self.core), self.program.path, "--port", str(self.port), "--bind", "127.0.0.1",
                 "--dir", self.folder, *self.options, *options],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        wait_until(self.is_serving, "the server to start", interval_seconds=0.001)

    def kill(self) -> None:
        """With SIGKILL, so that nothing is saved on the way out."""
        self.client.connection_pool.disconnect()
        if self.process:
            self.process.kill()
            self.process.wait()

    def check_alive(self) -> None:
        if self.process and self.process.poll() is not None:
            last_lines = self.output.read_text(errors="replace").strip().splitlines()[-3:]
            raise Failure(f"the server ended with status {self.process.returncode}: {' '.join(last_lines)}")

    def is_serving(self) -> bool:
        self.check_alive()
        try:
            self.key_count()
        except redis.ConnectionError:  # which LOADING is too
            return False
        return True

    def call(self, *words: str | int) -> Any:
        return self.client.execute_command(*words)

    def key_count(self) -> int:
        return int(self.call("DBSIZE"))

    def expect_keys(self, expected: int) -> None:
        if (count := self.key_count()) != expected:
            raise Failure(f"the server holds {count:,} keys, not {expected:,}")

    def persistence(self) -> dict[str, Any]:
        return dict(self.client.info("persistence"))

    def snapshot_progress(self, interval_seconds: float) -> Iterator[dict[str, Any]]:
        """Makes a snapshot, and yields INFO's persistence section at each interval while that runs."""
        self.call("BGSAVE")
        began = time.monotonic()
        while (info := self.persistence())["rdb_bgsave_in_progress"]:
            yield info
            elapsed = time.monotonic() - began
            if elapsed > PATIENCE_SECONDS:
                raise Failure(f"a snapshot took over {PATIENCE_SECONDS} seconds")
            time.sleep(interval_seconds - elapsed % interval_seconds)
        if info["rdb_last_bgsave_status"] != "ok":
            raise Failure("the snapshot failed")

    def snapshot(self) -> None:
        for _ in self.snapshot_progress(0.02):
            pass

    def cpu_seconds(self) -> float:
        """Of all threads, from the clock that clock_getcpuclockid(3) would name."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def come_to_rest(self, window_seconds: float) -> None:
        """The servers share a core, so what one does in the background would be charged to the next."""
        def is_quiet() -> bool:
            before = self.cpu_seconds()
            time.sleep(window_seconds)
            return self.cpu_seconds() - before < window_seconds / 10

        wait_until(is_quiet, "the server to come to rest")

    def resident_bytes(self) -> int:
        return memory_bytes(self.pid, "Rss")

    def grown_bytes(self) -> int:
        return self.resident_bytes() - self.empty_bytes

    def forked_bytes(self) -> int:
        """The pages that its children no longer share with it."""
        total = 0
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):  # processes end at any moment
                if f"\nPPid:\t{self.pid}\n".encode() in status.read_bytes():
                    total += memory_bytes(int(status.parent.name), "Private_Clean|Private_Dirty")
        return total

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())
