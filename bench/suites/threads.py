"""What a command costs the command thread, with an I/O thread and without."""

import os
from functools import partial
from pathlib import Path

from bench.datasets import COUNTERS, INCR
from bench.generator import Generator, Options
from bench.harness import Harness
from bench.programs import REDIS, SUANPAN
from bench.results import Row, Sample
from bench.server import Server, wait_until
from bench.suites.conditions import open_tls_port

COMMANDS = {"GET": "GET likes:{id}", "INCR": INCR}
CONDITIONS: dict[str, Options] = {
    "pipeline 1": ("--pipeline", 1, "--connections", 50),
    "pipeline 1, 500 connections": ("--pipeline", 1, "--connections", 500),
    "pipeline 1, TLS": ("--pipeline", 1, "--connections", 50, "--tls"),
    "pipeline 16": ("--pipeline", 16, "--connections", 50),
    "pipeline 64": ("--pipeline", 64, "--connections", 50),
}
ALONE = "Nanoseconds of the command thread, alone"
HELPED = "Nanoseconds of the command thread, with an I/O thread"


def other_threads(server: Server) -> list[Path]:
    return [task for task in Path(f"/proc/{server.pid}/task").iterdir() if task.name != str(server.pid)]


def start_with_io_thread(harness: Harness, server: Server) -> None:
    server.kill()
    server.start("--io-threads", "2",
                 *(() if server.name == REDIS else ("--io-threads-always-active", "yes")))

    def io_threads() -> list[Path]:
        return [task for task in other_threads(server) if (task / "comm").read_text().startswith("io")]

    wait_until(io_threads, "the I/O thread to start")
    os.sched_setaffinity(int(io_threads()[0].name), [harness.load_core])


def command_thread_seconds(server: Server) -> dict[str, float]:
    """Valkey's spins while it waits for its threads, and tells how much of its time was not that."""
    seconds = {"cpu": int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0]) / 1e9}
    if server.name != SUANPAN and (active := server.client.info("cpu").get("used_active_time_main_thread")):
        seconds["active"] = active
    return seconds


def time_thread(generator: Generator, options: Options, tls_ports: dict[str, int], server: Server) -> Sample:
    """The difference between a short run and a long one, which leaves out what connecting costs."""
    options = (*options, "--port", tls_ports[server.name]) if "--tls" in options else options
    marks, samples = [command_thread_seconds(server)], []
    lengths: list[Options] = [("--requests", 1000), ()]
    for length in lengths:
        samples.append(generator.run(server, *options, *length))
        marks.append(command_thread_seconds(server))
    seconds = min(marks[2][clock] - 2 * marks[1][clock] + marks[0][clock] for clock in marks[0])
    return {"thread_ns": 1e9 * seconds / (samples[1]["requests"] - samples[0]["requests"]),
            "per_second": samples[1]["per_second"]}


def measure(harness: Harness, unit: str) -> None:
    rows = {(command, condition): Row(f"{name}, {condition}", unit, target_ratio=2
                                      if unit == HELPED else None)
            for name, command in COMMANDS.items() for condition in CONDITIONS
            if unit == HELPED or "connections" not in condition}
    tls_ports: dict[str, int] = {}

    def prepare(server: Server) -> None:
        if unit == HELPED:
            start_with_io_thread(harness, server)
        harness.load(server, COUNTERS, harness.rows)
        tls_ports[server.name] = open_tls_port(server)

    if not harness.wants(*rows.values()):
        return
    with harness.servers(prepare) as servers:
        for (command, condition), row in rows.items():
            if harness.wants(row):
                with harness.generator(command, "--rows", harness.rows) as generator:
                    options = (*CONDITIONS[condition], "--seconds", harness.seconds)
                    outcome = harness.alternate(servers, partial(time_thread, generator, options, tls_ports))
                    harness.record(row, outcome, "thread_ns")


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} keys, "
                               f"the median of {harness.rounds} runs of {harness.seconds:g} s")
    for unit in (HELPED, ALONE):
        measure(harness, unit)
