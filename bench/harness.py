"""What the suites share: starting and loading the servers, taking turns, and keeping failures apart."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import redis

from bench.datasets import Dataset
from bench.generator import Generator, Options
from bench.programs import Program
from bench.report import progress_line
from bench.results import Results, Row, Sample
from bench.server import Failure, Server, pinned

FAILURES = (Failure, redis.RedisError, OSError, KeyError)


@dataclass
class Outcome:
    """Of one workload, by server."""
    rounds: dict[str, list[Sample]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def explain(error: Exception, server: Server) -> str:
    try:
        server.check_alive()
    except Failure as death:
        return str(death)
    return f"the server does not report {error}" if isinstance(error, KeyError) else str(error)


@dataclass
class Harness:
    programs: list[Program]
    load_path: Path
    scratch: Path
    data: Path
    server_core: int
    load_core: int
    only: re.Pattern[str]
    rows: int
    peer_rows: int
    rounds: int
    seconds: float
    results: Results

    def wants(self, *rows: Row) -> bool:
        return any(self.only.search(row.name) for row in rows)

    def generator(self, command: str, *options: str | int | float, yielding: bool = False) -> Generator:
        """A yielding generator gives way at once to another, and so does not show in its latencies."""
        policy = ["chrt", "--idle", "0"] if yielding else []
        return Generator([*pinned(self.load_core), *policy, os.fspath(self.load_path)], command, options)

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Keeps the cores from idling, with loops that give way to anything else. A virtual machine's idle
        core can take many milliseconds to wake, which would pass for a stall of the server."""
        loops = [subprocess.Popen([*pinned(core), "chrt", "--idle", "0", "sh", "-c",
                                   "while kill -0 $PPID; do :; done"])
                 for core in (self.server_core, self.load_core)]
        try:
            yield
        finally:
            for loop in loops:
                loop.kill()
                loop.wait()

    def send(self, server: Server, command: str, options: Options) -> Sample:
        with self.generator(command, *options) as generator:
            return generator.run(server)

    def load(self, server: Server, dataset: Dataset, rows: int) -> None:
        before = server.key_count()
        for command in dataset.commands:
            self.send(server, command, ("--load", "--rows", rows, *dataset.options))
        server.expect_keys(before + rows * dataset.keys_per_row)

    @contextlib.contextmanager
    def servers(self, prepare: Callable[[Server], object],
                suanpan_options: Sequence[str] = ()) -> Iterator[list[Server]]:
        """Fresh servers, prepared and at rest. They and their files go when the block ends."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=self.scratch) as folder, \
                contextlib.ExitStack() as stack:
            servers = [Server(program, Path(folder, program.name), self.server_core, suanpan_options)
                       for program in self.programs]
            for server in servers:
                stack.callback(server.kill)
                try:
                    server.start()
                    server.empty_bytes = server.resident_bytes()
                    prepare(server)
                    server.come_to_rest(window_seconds=0.2)
                except FAILURES as error:
                    server.failure = explain(error, server)
            yield servers

    def loaded(self, dataset: Dataset, rows: int,
               suanpan_options: Sequence[str] = ()) -> contextlib.AbstractContextManager[list[Server]]:
        return self.servers(lambda server: self.load(server, dataset, rows), suanpan_options)

    def alternate(self, servers: list[Server], measure: Callable[[Server], Sample],
                  rounds: int | None = None, quiet_seconds: float = 0.015) -> Outcome:
        """Measures the servers in turn, round after round. One that fails drops out."""
        outcome = Outcome(failures={server.name: server.failure for server in servers if server.failure})
        for _ in range(rounds or self.rounds):
            for server in servers:
                if server.name in outcome.failures:
                    continue
                try:
                    sample = measure(server)
                    server.come_to_rest(quiet_seconds)
                    outcome.rounds.setdefault(server.name, []).append(sample)
                except FAILURES as error:
                    outcome.failures[server.name] = explain(error, server)
                    outcome.rounds.pop(server.name, None)
        return outcome

    def record(self, row: Row, outcome: Outcome, figure: str, scale: float = 1,
               summary: Callable[[Iterable[float]], float] = statistics.median) -> None:
        if not self.wants(row):
            return
        row = replace(row, rounds=outcome.rounds, failures=outcome.failures, values={}, medians={})
        for name, samples in outcome.rounds.items():
            row.values[name] = scale * summary([sample[figure] for sample in samples])
            row.medians[name] = {key: statistics.median(each[key] for each in samples) for key in samples[0]}
        self.results.rows.append(row)
        print(progress_line(row), file=sys.stderr)
