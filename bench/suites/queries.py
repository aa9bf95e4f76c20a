"""Scans, and indexes beside the sorted sets that an application would keep by hand."""

import time
from collections.abc import Callable

from bench.harness import Harness
from bench.results import MILLISECONDS, THROUGHPUT, Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Server

POSTS_AN_AUTHOR = 100
MID_YEAR = 1_715_768_000  # of the generator's {time}
BYTES = "Resident bytes a row"
NANOSECONDS = "Nanoseconds a row"
SCAN_TARGET_NS = 1e9 / 300e6

TOP = Row("Top 10, no index", MILLISECONDS, target_limit=50)
SCANS = {
    "Count by likes": "WHERE likes > 10 COUNT",
    "Count by a random time": f"WHERE time >= {MID_YEAR} COUNT",
    "Count by time and likes": f"WHERE time >= {MID_YEAR} WHERE likes BETWEEN 2 100 COUNT",
}


class Scenario:
    """Suanpan has a table of posts. A peer has fewer, and a sorted set where Suanpan has an index."""

    def __init__(self, harness: Harness, servers: list[Server]) -> None:
        self.harness = harness
        self.servers = servers
        self.own = [server for server in servers if not server.program.is_peer]

    def measure_scans(self) -> None:
        def timed(*command: str | int) -> Callable[[Server], Sample]:
            def measure(server: Server) -> Sample:
                began = time.perf_counter()
                server.call(*command)
                return {"seconds": time.perf_counter() - began}
            return measure

        harness = self.harness
        harness.record(TOP, harness.alternate(self.own, timed("TABLE", "TOP", "post:*", "likes", 10)),
                       "seconds", scale=1e3)
        for name, clauses in SCANS.items():
            outcome = harness.alternate(self.own, timed("TABLE", "QUERY", "post:*", *clauses.split()))
            harness.record(Row(name, NANOSECONDS, target_limit=SCAN_TARGET_NS), outcome, "seconds",
                           scale=1e9 / harness.rows)

    def add_index(self, column: str, by_hand: str) -> None:
        def measure(server: Server) -> Sample:
            rows = rows_of(self.harness, server)
            before = server.resident_bytes()
            if server.program.is_peer:
                command = by_hand.replace("AUTHOR", author_of(rows))
                self.harness.send(server, command, ("--load", "--rows", rows))
            else:
                server.call("TABLE", "INDEX", "post:*", "ADD", column)
            time.sleep(SETTLE_SECONDS)
            return {"bytes": (server.resident_bytes() - before) / rows}

        row = Row(f"An index on {column}", BYTES, target_limit=8)
        self.harness.record(row, self.harness.alternate(self.servers, measure, 1), "bytes")

    def compare(self, row: Row, own_command: str, peer_commands: tuple[str, ...], depth: int) -> None:
        """A peer's commands are timed one at a time, and the times are added up."""
        def measure(server: Server) -> Sample:
            rows = rows_of(self.harness, server)
            options = ("--rows", rows, "--order", "random", "--ahead", min(rows, 2_000_000),
                       "--pipeline", depth, "--seconds", self.harness.seconds)
            samples = [self.harness.send(server, command.replace("AUTHOR", author_of(rows)), options)
                       for command in (peer_commands if server.program.is_peer else (own_command,))]
            return {"per_second": 1 / sum(1 / sample["per_second"] for sample in samples),
                    "cpu_ns": sum(sample["cpu_ns"] for sample in samples)}

        if self.harness.wants(row):
            self.harness.record(row, self.harness.alternate(self.servers, measure), "per_second", scale=1e-3)

    def measure_waits(self, name: str, queries: list[str]) -> None:
        def measure(server: Server) -> Sample:
            with probe.in_background(server) as sample:
                for query in queries:
                    with self.harness.generator(f"TABLE QUERY post:* {query}", "--rows", self.harness.rows,
                                                "--ahead", 1, yielding=True) as asker:
                        asker.run(server, "--connections", 1, "--requests", 2)
            return sample

        row = Row(f"Others' worst wait, {name}", MILLISECONDS, target_limit=5)
        probe = self.harness.generator("PING", "--connections", 1, "--rate", 5000)
        if self.harness.wants(row):
            with probe, self.harness.awake():
                outcome = self.harness.alternate(self.own, measure)
            self.harness.record(row, outcome, "worst_ms", summary=max)


def rows_of(harness: Harness, server: Server) -> int:
    return harness.peer_rows if server.program.is_peer else harness.rows


def author_of(rows: int) -> str:
    return f"{{number:{max(rows // POSTS_AN_AUTHOR, 1)}}}"


def run(harness: Harness) -> None:
    def load(server: Server) -> None:
        rows = rows_of(harness, server)
        harness.send(server, f"HSET post:{{id}} author {author_of(rows)} likes {{count}} time {{time}}",
                     ("--load", "--rows", rows))
        server.expect_keys(rows)

    harness.results.setting = (f"{harness.rows:,} posts in Suanpan and {harness.peer_rows:,} in each peer, "
                               f"the median of {harness.rounds} runs of {harness.seconds:g} s")
    large = ["SORTBY likes DESC LIMIT 0 100000 RETURN 2 author time", "IDS 100000 {repeat:100000} {any}",
             "WHERE likes > 1000 SUM time", f"SORTBY time LIMIT 0 10 WHERE author IN 4000 {{repeat:4000}} "
             f"{author_of(harness.rows)}"]
    with harness.servers(load, NO_SNAPSHOTS) as servers:
        scenario = Scenario(harness, servers)
        scenario.measure_scans()
        scenario.measure_waits("no index", large)
        scenario.add_index("likes", "ZADD hot {count} {id}")
        scenario.add_index("author", "ZADD posts:AUTHOR {time} {id}")
        scenario.measure_waits("with indexes", large)
        for depth in (16, 1):
            scenario.compare(Row(f"Top 100, pipeline {depth}", THROUGHPUT, True, 1),
                             "TABLE TOP post:* likes 100", ("ZREVRANGE hot 0 99 WITHSCORES",), depth)
            scenario.compare(Row(f"An author's latest 20, pipeline {depth}", THROUGHPUT, True, 1),
                             "TABLE QUERY post:* WHERE author = AUTHOR DESC LIMIT 0 20",
                             ("ZREVRANGE posts:AUTHOR 0 19",), depth)
        scenario.compare(Row("HINCRBY on an indexed column, pipeline 64", THROUGHPUT, True, 3),
                         "HINCRBY post:{id} likes 1", ("HINCRBY post:{id} likes 1", "ZINCRBY hot 1 {id}"), 64)
