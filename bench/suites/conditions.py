"""A few commands under every condition, how costs grow with their inputs, and the memory of each type."""

import contextlib
import itertools
import subprocess
import time
from dataclasses import replace

from bench import cases, families
from bench.cases import CONNECTIONS, PIPELINE, Case, Group
from bench.datasets import COUNTERS, INCR
from bench.families import HOUR, Members
from bench.generator import Options
from bench.harness import Harness, Outcome
from bench.programs import SUANPAN
from bench.results import THROUGHPUT, Row, Sample
from bench.server import SETTLE_SECONDS, Server, free_port

# With their target ratios at pipeline 64.
COUNTER_COMMANDS = {"GET likes:{id}": 4, INCR: 5}
ARRIVALS = {"issued": "in order", "nearly": "nearly in order", "shuffled": "shuffled"}
ORDERED_SHAPES = ("steady", "weibo", "snowflake", "dense")
GROWTH = "Cost at ten times the size, over what its job explains"
GROWTH_LIMIT = 2
MEMORY = "Resident bytes a member or value"


def time_command(harness: Harness, servers: list[Server], row: Row, command: str, options: Options,
                 ports: dict[str, int] | None = None) -> None:
    if harness.wants(row):
        with harness.generator(command, "--rows", harness.rows, "--seconds", harness.seconds,
                               "--pipeline", PIPELINE, *options) as generator:
            outcome = harness.alternate(servers, lambda server: generator.run(
                server, "--port", ports[server.name] if ports else server.port))
        harness.record(row, outcome, "per_second", scale=1e-3)


def counter_rows(condition: str, target: float | None = None) -> dict[str, Row]:
    return {command: Row(f"{command.split()[0]}, {condition}", THROUGHPUT, True, target or ratio)
            for command, ratio in COUNTER_COMMANDS.items()}


def measure_ids(harness: Harness, shape: str, order: str) -> None:
    condition = f"{shape} ids {ARRIVALS[order]}"
    loading = Row(f"SET of new keys, {condition}", THROUGHPUT, True, 1.5)
    rows = counter_rows(condition)
    if not harness.wants(loading, *rows.values()):
        return
    with harness.servers(lambda _: None) as servers:
        with harness.generator(COUNTERS.commands[0], "--rows", harness.rows, "--shape", shape,
                               "--order", order, "--ahead", harness.rows, "--requests", harness.rows,
                               "--pipeline", PIPELINE, "--connections", 4) as generator:
            harness.record(loading, harness.alternate(servers, generator.run, 1), "per_second", scale=1e-3)
        for command, row in rows.items():
            time_command(harness, servers, row, command, ("--shape", shape))


def open_tls_port(server: Server) -> int:
    key, certificate = server.output.with_name("key.pem"), server.output.with_name("certificate.pem")
    port = free_port()
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
                    "-noenc", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    server.call("CONFIG SET", "tls-cert-file", str(certificate), "tls-key-file", str(key),
                "tls-auth-clients", "no", "tls-port", port)
    return port


def measure_clients(harness: Harness) -> None:
    unpipelined = ("--pipeline", 1, "--connections")
    conditions: list[tuple[dict[str, Row], Options]] = [
        (counter_rows("skewed keys"), ("--order", "skewed")),
        (counter_rows("RESP3"), ("--resp3",)),
        (counter_rows("TLS"), ("--tls",)),
        (counter_rows("TLS, pipeline 1", 1), ("--tls", *unpipelined, CONNECTIONS)),
        (counter_rows("pipeline 1, one connection", 1), (*unpipelined, 1)),
        (counter_rows(f"pipeline 1, {CONNECTIONS} connections", 1), (*unpipelined, CONNECTIONS)),
        (counter_rows("pipeline 1, 5,000 connections", 1),
         (*unpipelined, 5000, "--seconds", 5 * harness.seconds)),
    ]
    ports: dict[str, int] = {}

    def prepare(server: Server) -> None:
        harness.load(server, COUNTERS, harness.rows)
        ports[server.name] = open_tls_port(server)

    if harness.wants(*(row for rows, _ in conditions for row in rows.values())):
        with harness.servers(prepare) as servers:
            for rows, options in conditions:
                other_ports = ports if "--tls" in options else None
                for command, row in rows.items():
                    time_command(harness, servers, row, command, options, other_ports)


def costs(harness: Harness, group: Group) -> dict[str, tuple[Case, Outcome]]:
    return {case.label: (case, outcome) for case, outcome in cases.measure(harness, group, lambda _: True)}


def measure_growth(harness: Harness, usual: Group, larger: Group) -> None:
    """Of Suanpan alone. Records the family's worst command, and any other that misses the target."""
    def row_of(label: str) -> Row:
        return Row(f"{label}, from {usual.name}", GROWTH, target_limit=GROWTH_LIMIT)

    def cost(case: Case, outcome: Outcome) -> float:
        return outcome.rounds[SUANPAN][0]["cpu_ns"] / case.work

    if not harness.wants(row_of("")):
        return
    before, after = costs(harness, usual), costs(harness, larger)
    growths = {}
    for label in before:
        if failures := before[label][1].failures or after[label][1].failures:
            harness.record(row_of(label), Outcome(failures=failures), "growth")
        else:
            growths[label] = cost(*after[label]) / cost(*before[label])
    for label, growth in growths.items():
        if growth > GROWTH_LIMIT or growth == max(growths.values()):
            harness.record(row_of(label), Outcome({SUANPAN: [{"growth": growth}]}), "growth")


def measure_memory(harness: Harness, groups: list[tuple[Group, int]]) -> None:
    """Each data set, which comes with its members a key, has servers of its own. They all settle at once."""
    with contextlib.ExitStack() as stack:
        loaded = [(row, group.keys * members,
                   stack.enter_context(harness.servers(lambda server: cases.load(harness, server, group))))
                  for group, members in groups
                  if harness.wants(row := Row(group.name, MEMORY, target_ratio=1))]
        time.sleep(SETTLE_SECONDS if loaded else 0)
        for row, count, servers in loaded:
            def measure(server: Server) -> Sample:
                return {"bytes": server.grown_bytes() / count}

            harness.record(row, harness.alternate(servers, measure, 1), "bytes")


def memory_groups(rows: int) -> list[list[tuple[Group, int]]]:
    def values(name: str, size: int, options: str = "") -> tuple[Group, int]:
        keys = max(rows * 40 // (size + 100), 1)
        return Group(name, keys, (f"SET value:{{id|word}} {{text:{size}}}{options}",), ()), 1

    def collection(group: Group, members: int) -> tuple[Group, int]:
        return replace(group, name=group.name.capitalize()), members

    def with_deadlines(members: Members) -> tuple[Group, int]:
        load = (f"HSETEX hash:{{id}} EX {HOUR} FIELDS {members.size} {{repeat:{members.size}}} "
                "{member|word} {count}")
        name = f"Hashes of {members.name} with deadlines"
        return Group(name, members.keys(rows // 2), (load,), ()), members.size

    kinds = [Members(5, True), Members(100, False), Members(100, True),
             Members(5000, False), Members(5000, True)]
    return [
        [values("Values of 20 bytes with deadlines", 20, f" EX {HOUR}"), values("Values of 1 KB", 1000),
         values("Values of 100 KB", 100_000), with_deadlines(kinds[0]), with_deadlines(kinds[-1]),
         collection(families.streams(rows // 2, kinds[0]), kinds[0].size)],
        *([collection(family(rows, members), members.size) for members in kinds]
          for family in (families.hashes, families.lists, families.sets, families.sorted_sets)),
    ]


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} keys or members; {CONNECTIONS} connections at pipeline "
                               f"{PIPELINE} unless a row says otherwise, the median of {harness.rounds} runs "
                               f"of {harness.seconds:g} s")
    for shape, order in [*itertools.product(ORDERED_SHAPES, ARRIVALS), ("random", "shuffled")]:
        measure_ids(harness, shape, order)
    measure_clients(harness)
    alone = replace(harness, programs=harness.programs[:1], rows=harness.rows // 2,
                    rounds=1, seconds=harness.seconds / 3)
    tenfold = replace(families.LARGE, size=10 * families.LARGE.size)
    for family in families.COLLECTIONS:
        measure_growth(alone, family(alone.rows, families.LARGE), family(alone.rows, tenfold))
    for groups in memory_groups(harness.rows):
        measure_memory(harness, groups)
