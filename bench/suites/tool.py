"""The operator's tool, on inputs of several shapes and two sizes, beside the nearest of Redis's tools."""

import contextlib
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.harness import FAILURES, Harness, Outcome
from bench.programs import REDIS, SUANPAN, Program
from bench.results import Row, Sample
from bench.server import NO_SNAPSHOTS, Failure, Server, pinned
from bench.suites.replication import follow

GROWTH = 10
# A tenth of an input finds more of its data in the processor's caches.
MOST_GROWTH = 12
WIDE_FIELDS = [f"f{number}" for number in range(200)]
TABLES = 100
SCAN_COUNT = 2000  # as the tool asks for

PIPE, SCAN, RDB, BIGKEYS = (f"redis-cli --{option}" for option in ("pipe", "scan", "rdb", "bigkeys"))
CHECK_AOF, CHECK_RDB = "redis-check-aof", "redis-check-rdb"
# Each job, and the peer's that is nearest to it.
JOBS = {"import CSV": PIPE, "import RDB": PIPE, "export --csv": SCAN, "export --rdb": RDB, "analyze": BIGKEYS,
        "check, a log": CHECK_AOF, "check, a snapshot": CHECK_RDB, "check --no-replay, a snapshot": CHECK_RDB,
        "backup": RDB, "restore": "", "log": "",
        "verify": "", "query --all": "", "split": ""}

Command = list[str]


def shuffled_ids(count: int) -> list[str]:
    ids = [str(4_900_000_000_000_000 + 1000 * row + random.randrange(1000)) for row in range(count)]
    random.shuffle(ids)
    return ids


def hashes(count: int, fields: list[str]) -> Iterator[Command]:
    counts = [str(int(random.paretovariate(0.7)) if random.random() < 0.4 else 0) for _ in range(4096)]
    pairs = [word for name in fields for word in (name, "")]
    for id in shuffled_ids(count):
        pairs[1::2] = random.choices(counts, k=len(fields))
        yield ["HSET", f"post:{id}", *pairs]


def ordinary_keys(count: int) -> Iterator[Command]:
    return (["SET", f"session:s{random.getrandbits(64):016x}", f"v{random.getrandbits(124):031x}"]
            for _ in range(count))


def huge_collections(count: int) -> Iterator[Command]:
    for id in shuffled_ids(count // 4):
        yield from (["SADD", "set", id], ["RPUSH", "list", id], ["HSET", "hash", id, id[-4:]],
                    ["ZADD", "zset", f"1{id[-6:]}", id])


def many_tables(count: int) -> Iterator[Command]:
    names = [chr(ord("a") + table // 26) + chr(ord("a") + table % 26) for table in range(TABLES)]
    return (["SET", f"{random.choice(names)}:{id}", str(int(id) % 97)] for id in shuffled_ids(count))


@dataclass(frozen=True)
class Shape:
    commands: Callable[[int], Iterator[Command]]
    pattern: str = ""  # of its keys as CSV, if it has that form
    csv_options: tuple[str, ...] = ()
    is_queried: bool = False


SHAPES = {
    "hashes": Shape(lambda count: hashes(count, ["reposts", "comments", "likes", "views"]), "post:*",
                    is_queried=True),
    "wide hashes": Shape(lambda count: hashes(4 * count // len(WIDE_FIELDS), WIDE_FIELDS), "post:*"),
    "ordinary keys": Shape(ordinary_keys, "session:*", ("--type", "string", "--text-ids")),
    "huge collections": Shape(huge_collections),
    "many tables": Shape(many_tables),
}


@dataclass
class Trial:
    """One input, in a folder of its own. Its servers end with `stack`."""
    harness: Harness
    shape: Shape
    folder: Path
    stack: contextlib.ExitStack
    samples: dict[str, Sample] = field(default_factory=dict)  # by job
    server_count: int = 0

    def write_input(self, count: int) -> None:
        random.seed(count)
        with (self.folder / "input.resp").open("w") as resp, (self.folder / "input.csv").open("w") as csv:
            for number, words in enumerate(self.shape.commands(count)):
                resp.write(f"*{len(words)}\r\n" + "".join([f"${len(word)}\r\n{word}\r\n" for word in words]))
                if not self.shape.pattern:
                    continue
                names, values = (words[2::2], words[3::2]) if words[0] == "HSET" else (["value"], words[2:])
                if number == 0:
                    csv.write(f"id,{','.join(names)}\n")
                csv.write(f"{words[1].partition(':')[2]},{','.join(values)}\n")

    def start(self, program: Program, core: int) -> Server:
        self.server_count += 1
        server = Server(program, self.folder / str(self.server_count), core, NO_SNAPSHOTS)
        self.stack.callback(server.kill)
        server.start(*(("--repl-diskless-sync-delay", "0") if program.is_peer else ()))
        return server

    def time(self, job: str, *arguments: object, stdin: Path = Path(os.devnull)) -> None:
        """GNU time tells the peak, since a child of this process would start with the memory of this one."""
        peak = self.folder / "peak"
        with stdin.open() as source:
            began = time.monotonic()
            result = subprocess.run(
                [*pinned(self.harness.load_core), "time", "-f", "%M", "-o", peak, *map(str, arguments)],
                stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            seconds = time.monotonic() - began
        if result.returncode != 0:
            raise Failure(f"{job}: {result.stderr.strip()[-300:]}")
        self.samples[job] = {"seconds": seconds, "peak_mb": int(peak.read_text()) / 1024}

    def run_peer(self, program: Program, is_compared: bool) -> int:
        """Leaves its dump in the folder, and returns the number of keys."""
        server = self.start(program, self.harness.server_core)
        cli = [str(program.path.with_name("redis-cli")), "-p", str(server.port)]
        self.time(PIPE, *cli, "--pipe", stdin=self.folder / "input.resp")
        server.come_to_rest(window_seconds=0.02)
        self.time(RDB, *cli, "--rdb", self.folder / "dump.rdb")
        keys = server.key_count()
        if is_compared:
            if "--count" in subprocess.run([*cli, "--help"], capture_output=True, text=True).stdout:
                cli += ["--count", str(SCAN_COUNT)]
            self.time(BIGKEYS, *cli, "--bigkeys")
            if self.shape.pattern:
                self.time(SCAN, *cli, "--scan", "--pattern", self.shape.pattern)
            server.call("CONFIG", "SET", "appendonly", "no")
            self.time(CHECK_AOF, program.path.with_name(CHECK_AOF), next(server.folder.rglob("*.manifest")))
            self.time(CHECK_RDB, program.path.with_name(CHECK_RDB), self.folder / "dump.rdb")
        server.kill()
        return keys

    def run_suanpan(self, program: Program, keys: int) -> None:
        tool, shape, folder = program.path.with_name("suanpan"), self.shape, self.folder
        first, second, third = (self.start(program, self.harness.server_core) for _ in range(3))
        names = [f"127.0.0.1:{server.port}" for server in (first, second, third)]

        def run(job: str, *arguments: object) -> None:
            for server in (first, second):
                server.come_to_rest(window_seconds=0.01)
            self.time(job, tool, *arguments)

        run("analyze", "analyze", folder / "dump.rdb")
        run("import RDB", "import", "-p", first.port, folder / "dump.rdb")
        first.expect_keys(keys)
        if shape.pattern:
            run("import CSV", "import", "-p", second.port, folder / "input.csv", "--into", shape.pattern,
                *shape.csv_options)
            run("export --csv", "export", "-p", first.port, "--csv", shape.pattern, folder / "export.csv",
                *shape.csv_options)
        else:
            run("import RDB", "import", "-p", second.port, folder / "dump.rdb")
        run("verify", "verify", *names[:2])
        if shape.is_queried:
            run("query --all", "query", "-p", first.port, "--all", "--csv", shape.pattern)
        run("check, a log", "check", first.folder)
        run("log", "log", first.folder)
        first.snapshot()
        run("export --rdb", "export", "-p", first.port, "--rdb", folder / "export.rdb")
        run("backup", "backup", "-p", first.port, "--to", folder / "backup", "--rate", 0)
        run("restore", "restore", folder / "backup", folder / "restored")
        replica = self.start(program, self.harness.server_core)
        follow(replica, first)
        replica.expect_keys(keys)
        replica.kill()
        run("check, a snapshot", "check", replica.folder)
        run("check --no-replay, a snapshot", "check", "--no-replay", replica.folder)
        run("split", "split", names[0], names[2], "--purge")
        third.expect_keys(keys - first.key_count())


def measure(harness: Harness, shape: Shape, count: int) -> dict[str, Sample]:
    """Without a peer, Debian's Redis makes the dump."""
    suanpan, peer, *_ = *harness.programs, Program(REDIS, Path("/usr/bin/redis-server"))
    harness.scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="bench-", dir=harness.scratch) as folder, contextlib.ExitStack() as stack:
        trial = Trial(harness, shape, Path(folder), stack)
        trial.write_input(count)
        trial.run_suanpan(suanpan, trial.run_peer(peer, peer in harness.programs and count == harness.rows))
    return trial.samples


def run(harness: Harness) -> None:
    harness.results.setting = f"inputs of {harness.rows:,} keys or members, and of a tenth as many"
    outcomes = {job: Outcome() for job in JOBS}
    for name, shape in SHAPES.items():
        rows = {job: Row(f"{job}, {name}" + (f", beside {rival}" if rival else ""), "Seconds",
                         target_ratio=1 if rival else None) for job, rival in JOBS.items()}
        if not harness.wants(*rows.values()):
            continue
        try:
            small = measure(harness, shape, harness.rows // GROWTH)
            large = measure(harness, shape, harness.rows)
        except FAILURES as error:
            harness.record(Row(name, "Seconds"), Outcome(failures={SUANPAN: str(error)}), "seconds")
            continue
        for job in (job for job in JOBS if job in large):
            growth = large[job]["seconds"] / small[job]["seconds"]
            rounds = {SUANPAN: [large[job] | {"growth": growth, "small_peak_mb": small[job]["peak_mb"]}]}
            rounds |= {peer.name: [large[JOBS[job]]] for peer in harness.programs[1:2] if JOBS[job]}
            harness.record(rows[job], Outcome(rounds), "seconds")
            outcomes[job].rounds.setdefault(SUANPAN, []).extend(rounds[SUANPAN])

    for job, outcome in outcomes.items():
        if outcome.rounds:
            row = Row(job, "Times as long for ten times the input, at worst", target_limit=MOST_GROWTH)
            harness.record(row, outcome, "growth", summary=max)
            for size, figure in (("a tenth", "small_peak_mb"), ("the whole input", "peak_mb")):
                harness.record(Row(f"{job}, {size}", "The tool's megabytes at the peak, at worst"), outcome,
                               figure, summary=max)
