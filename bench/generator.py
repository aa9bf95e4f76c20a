"""Drives suanpan-load."""

import contextlib
import json
import signal
import subprocess
from collections.abc import Iterator, Sequence

from bench.results import Sample
from bench.server import Failure, Server

Options = Sequence[str | int | float]


class Generator:
    """One command, rendered once for any number of runs. After a failed run it starts afresh."""

    def __init__(self, launcher: Sequence[str], command: str, options: Options) -> None:
        self.arguments = [*launcher, "--stdin", *map(str, options), "--", command]
        self.process: subprocess.Popen[str] | None = None

    def __enter__(self) -> "Generator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def read_line(self) -> str:
        assert self.process and self.process.stdout
        line = self.process.stdout.readline()
        if not line.startswith(("ready", "{")):
            raise Failure(line.strip() or f"the load generator ended with status {self.process.wait()}")
        return line

    @contextlib.contextmanager
    def running(self, server: Server, *options: str | int | float) -> Iterator[Sample]:
        """Begins a run. Leaving the block waits for its end, and fills in the sample."""
        try:
            if not self.process:
                self.process = subprocess.Popen(self.arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                                stderr=subprocess.STDOUT, text=True)
                self.read_line()
            sample: Sample = {}
            print("--port", server.port, "--pid", server.pid, *options, file=self.process.stdin, flush=True)
            yield sample
            sample.update(json.loads(self.read_line()))
        except BaseException:
            self.close()
            raise
        if not sample["requests"]:
            raise Failure("the run ended before its first request")
        cpu_seconds = sample.pop("server_cpu_seconds")
        sample["cpu_ns"] = 1e9 * cpu_seconds / sample["requests"]
        sample["server_busy"] = cpu_seconds / sample["seconds"]

    @contextlib.contextmanager
    def in_background(self, server: Server, *options: str | int | float) -> Iterator[Sample]:
        """A run that lasts as long as the block."""
        with self.running(server, "--seconds", 0, *options) as sample:
            yield sample
            assert self.process
            self.process.send_signal(signal.SIGINT)

    def run(self, server: Server, *options: str | int | float) -> Sample:
        with self.running(server, *options) as sample:
            return sample
