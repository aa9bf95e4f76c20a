"""Scans, and indexes beside the sorted sets that an application would keep by hand."""

import contextlib
import time

from bench.harness import Harness, Outcome
from bench.programs import SUANPAN
from bench.results import MILLISECONDS, THROUGHPUT, Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Server
from bench.suites.collections import probe

POSTS_AN_AUTHOR = 100
MID_YEAR = 1_715_768_000  # of the generator's {time}
SCAN_TARGET_NS = 1e9 / 300e6

# In all commands, AUTHOR stands for any author.
POST = "HSET post:{id} author AUTHOR likes {count} time {time}"
SORTED_SETS = {"likes": "ZADD hot {count} {id}", "author": "ZADD posts:AUTHOR {time} {id}"}
COUNTS = {
    "Count by likes": "WHERE likes > 10",
    "Count by a random time": f"WHERE time >= {MID_YEAR}",
    "Count by time and likes": f"WHERE time >= {MID_YEAR} WHERE likes BETWEEN 2 100",
}
LARGE_QUERIES = (
    "SORTBY likes DESC LIMIT 0 100000 RETURN 2 author time",
    "COUNT IDS 100000 {repeat:100000} {any}",
    "WHERE likes > 1000 SUM time",
    "SORTBY time LIMIT 0 10 WHERE author IN 4000 {repeat:4000} AUTHOR",
)
# The name; Suanpan's command, and a peer's; and the target ratio by pipeline depth.
CONTESTS = (
    ("Top 100", "TABLE TOP post:* likes 100", ("ZREVRANGE hot 0 99 WITHSCORES",), {16: 1, 1: 1}),
    ("An author's latest 20", "TABLE QUERY post:* WHERE author = AUTHOR DESC LIMIT 0 20",
     ("ZREVRANGE posts:AUTHOR 0 19",), {16: 1, 1: 1}),
    ("HINCRBY on an indexed column", "HINCRBY post:{id} likes 1",
     ("HINCRBY post:{id} likes 1", "ZINCRBY hot 1 {id}"), {64: 3}),
)


def with_authors(command: str, rows: int) -> str:
    return command.replace("AUTHOR", f"{{number:{max(rows // POSTS_AN_AUTHOR, 1)}}}")


def load(harness: Harness, server: Server, command: str, rows: int) -> None:
    harness.send(server, with_authors(command, rows), ("--load", "--rows", rows))


def add_index(harness: Harness, servers: list[Server], column: str, rows: int) -> Outcome:
    """A peer gets sorted sets in its place."""
    def measure(server: Server) -> Sample:
        before = server.resident_bytes()
        if server.program.is_peer:
            load(harness, server, SORTED_SETS[column], rows)
        else:
            server.call("TABLE", "INDEX", "post:*", "ADD", column)
            time.sleep(SETTLE_SECONDS)
        return {"bytes": (server.resident_bytes() - before) / rows}

    return harness.alternate(servers, measure, 1)


def compare(harness: Harness, servers: list[Server], name: str, own_command: str,
            peer_commands: tuple[str, ...], targets: dict[int, int]) -> None:
    def measure(server: Server) -> Sample:
        samples = [generators[command].run(server, "--pipeline", depth, "--seconds", harness.seconds)
                   for command in (peer_commands if server.program.is_peer else (own_command,))]
        return samples[0] | {"per_second": 1 / sum(1 / sample["per_second"] for sample in samples),
                             "cpu_ns": sum(sample["cpu_ns"] for sample in samples)}

    rows = harness.peer_rows
    with contextlib.ExitStack() as stack:
        generators = {
            command: stack.enter_context(harness.generator(with_authors(command, rows), "--rows", rows))
            for command in {own_command, *peer_commands}}
        for depth, target in targets.items():
            if harness.wants(row := Row(f"{name}, pipeline {depth}", THROUGHPUT, True, target)):
                harness.record(row, harness.alternate(servers, measure), "per_second", scale=1e-3)


def measure_scan(harness: Harness, servers: list[Server], row: Row, command: str, scale: float) -> None:
    def measure(server: Server) -> Sample:
        began = time.perf_counter()
        server.call(*command.split())
        return {"seconds": time.perf_counter() - began}

    harness.record(row, harness.alternate(servers, measure), "seconds", scale)


def measure_waits(harness: Harness, servers: list[Server], name: str) -> None:
    def ask(server: Server) -> None:
        for query in LARGE_QUERIES:
            command = with_authors(f"TABLE QUERY post:* {query}", harness.rows)
            with harness.generator(command, "--rows", harness.peer_rows, "--ahead", 1,
                                   yielding=True) as asker:
                asker.run(server, "--connections", 1, "--requests", 2)

    if harness.wants(row := Row(f"Others' worst wait, {name}", MILLISECONDS, target_limit=5)):
        outcome = harness.alternate(servers, lambda server: probe(harness, server, ask))
        harness.record(row, outcome, "worst_ms", summary=max)


def run_alone(harness: Harness, servers: list[Server], memory: dict[str, Outcome]) -> None:
    """`memory` has the peers' sorted sets."""
    measure_scan(harness, servers, Row("Top 10, no index", MILLISECONDS, target_limit=50),
                 "TABLE TOP post:* likes 10", 1e3)
    for name, clauses in COUNTS.items():
        measure_scan(harness, servers, Row(name, "Nanoseconds a row", target_limit=SCAN_TARGET_NS),
                     f"TABLE QUERY post:* {clauses} COUNT", 1e9 / harness.rows)
    for column, peers in memory.items():
        own = add_index(harness, servers, column, harness.rows)
        peers.rounds.pop(SUANPAN, None)
        harness.record(Row(f"An index on {column}", "Resident bytes a row", target_limit=8),
                       Outcome(own.rounds | peers.rounds, own.failures | peers.failures), "bytes")
    measure_waits(harness, servers, "with indexes")
    harness.alternate(servers, lambda server: {
        column: server.call("TABLE", "INDEX", "post:*", "DROP", column) == b"OK" for column in memory}, 1)
    measure_waits(harness, servers, "no index")


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} posts, or {harness.peer_rows:,} for throughput and in a "
                               f"peer; the median of {harness.rounds} runs of {harness.seconds:g} s")
    with harness.servers(lambda server: load(harness, server, POST, harness.peer_rows),
                         NO_SNAPSHOTS) as servers:
        memory = {column: add_index(harness, servers, column, harness.peer_rows) for column in SORTED_SETS}
        for contest in CONTESTS:
            compare(harness, servers, *contest)

    def load_all(server: Server) -> None:
        if not server.program.is_peer:
            load(harness, server, POST, harness.rows)
            time.sleep(SETTLE_SECONDS)

    with harness.servers(load_all, NO_SNAPSHOTS) as servers:
        run_alone(harness, [server for server in servers if not server.program.is_peer], memory)
