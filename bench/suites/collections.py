"""Sets, sorted sets, lists and hashes: their memory, their speed, and the stalls that large ones cause."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from bench.datasets import SET_TEXT, TEXTS, Dataset
from bench.harness import Harness, Outcome
from bench.results import MILLISECONDS, THROUGHPUT, Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Failure, Server
from bench.suites.commands import record_mean

MEMBER_IDS = ("--ids", 10_000_000)
SIZES = {"small": 20, "large": 1000}
SPELLINGS = {"ids": "", "text": "|word"}
PIPELINE = 64
PROBES_PER_SECOND = 5000
EXPIRY_WATCH_SECONDS = 5


def measure_memory(harness: Harness, name: str, command: str, target_bytes: float) -> None:
    row = Row(f"{name} of 1,000 ids", "Resident bytes a member", target_limit=target_bytes)
    rows = harness.rows // 1000
    if harness.wants(row):
        with harness.loaded(Dataset((command,), MEMBER_IDS), rows) as servers:
            time.sleep(SETTLE_SECONDS)
            outcome = harness.alternate(servers, lambda server: {"bytes": server.grown_bytes() / rows}, 1)
        harness.record(row, outcome, "bytes", scale=1 / 1000)


@dataclass(frozen=True)
class Family:
    """One type of collection, and the commands that are timed on it."""
    load: tuple[str, ...]
    steady: tuple[str, ...]  # these leave the number of members as it is
    growing: str


def families(size: int, spelling: str) -> list[Family]:
    member, new = f"{{member{spelling}}}", f"{{any{spelling}}}"
    present = f"{{member:{size}{spelling}}}"
    # Every set shares a tenth of its members with every other, and half of the lookups miss.
    own = size - size // 10
    return [
        Family((f"SADD set:{{id}} {{repeat:{own}}} {member}",
                f"SADD set:{{id}} {{repeat:{size - own}}} {{popular{spelling}}}"),
               (f"SISMEMBER set:{{id}} {{member:{2 * own}{spelling}}}", "SINTER set:{id} set:{id}"),
               f"SADD set:{{id}} {new}"),
        Family((f"ZADD zset:{{id}} {{repeat:{size}}} {{time}} {member}",),
               ("ZRANGE zset:{id} 0 9", f"ZRANK zset:{{id}} {present}",
                f"ZINCRBY zset:{{id}} {{number:100000}} {present}"),
               f"ZADD zset:{{id}} {{time}} {new}"),
        Family((f"RPUSH list:{{id}} {{repeat:{size}}} {member}",),
               ("LRANGE list:{id} 0 9",),
               f"LPUSH list:{{id}} {new}"),
        Family((f"HSET hash:{{id}} {{repeat:{size}}} {member} {{count}}",),
               (),
               f"HSET hash:{{id}} {new} {{count}}"),
    ]


def time_command(harness: Harness, servers: list[Server], command: str, rows: int) -> Outcome:
    with harness.generator(command, "--rows", rows, *MEMBER_IDS, "--order", "random", "--pipeline", PIPELINE,
                           "--seconds", harness.seconds) as generator:
        return harness.alternate(servers, generator.run)


def time_growth(harness: Harness, servers: list[Server], command: str, rows: int, members: int) -> Outcome:
    """Every server gets the same additions, which double the collections over all rounds. In runs of equal
    time, a faster server would face larger collections."""
    each_round = max(members // harness.rounds, 1)
    sent: Counter[str] = Counter()

    def measure(server: Server) -> Sample:
        sample = generator.run(server, "--from", sent[server.name])
        sent[server.name] += each_round
        return sample

    with harness.generator(command, "--rows", rows, *MEMBER_IDS, "--order", "random", "--pipeline", PIPELINE,
                           "--ahead", each_round * harness.rounds, "--requests", each_round) as generator:
        return harness.alternate(servers, measure)


def measure_family(harness: Harness, family: Family, variant: str, size: int) -> None:
    rows = members_for_speed(harness) // size
    wanted = {command: row for command in (*family.steady, family.growing)
              if harness.wants(row := Row(f"{command.split()[0]}, {variant}", THROUGHPUT, True, 1.5))}
    if not wanted:
        return
    with harness.loaded(Dataset(family.load, MEMBER_IDS), rows) as servers:
        for command, row in wanted.items():
            outcome = (time_growth(harness, servers, command, rows, rows * size) if command == family.growing
                       else time_command(harness, servers, command, rows))
            harness.record(row, outcome, "per_second", scale=1e-3)


def members_for_speed(harness: Harness) -> int:
    """The timed commands then double them, to nearly the suite's size."""
    return max(harness.rows * 2 // 5, *SIZES.values())


def stall_row(cause: str, target_ms: float | None = 5) -> Row:
    return Row(f"Others' worst wait, {cause}", MILLISECONDS, target_limit=target_ms)


def probe(harness: Harness, server: Server, action: Callable[[Server], object]) -> Sample:
    """What another client sees of the action."""
    with harness.awake(), \
            harness.generator("PING", "--rows", 1, "--ahead", 0, "--connections", 1) as generator, \
            generator.in_background(server, "--rate", PROBES_PER_SECOND) as sample:
        time.sleep(0.1)
        action(server)
        # Work that was put off, such as freeing, can stall others too.
        time.sleep(0.5)
    return sample


def measure_stalls(harness: Harness, prepare: Callable[[Server], object],
                   *actions: tuple[Row, Callable[[Server], object]]) -> None:
    """One load serves all the actions, so only the last may destroy the data."""
    if wanted := [(row, action) for row, action in actions if harness.wants(row)]:
        with harness.servers(prepare, NO_SNAPSHOTS) as servers:
            for row, action in wanted:
                outcome = harness.alternate(servers, lambda server: probe(harness, server, action), 1)
                harness.record(row, outcome, "worst_ms")


def measure_keyspace_stalls(harness: Harness) -> None:
    def list_keys(server: Server) -> None:
        with harness.generator("KEYS *", "--rows", 1, "--ahead", 0, yielding=True) as generator:
            generator.run(server, "--connections", 1, "--requests", 1)

    measure_stalls(harness, lambda server: harness.load(server, TEXTS, harness.rows),
                   (stall_row("nothing running", None), lambda _: time.sleep(1)),
                   (stall_row("KEYS *"), list_keys),
                   (stall_row("snapshot of many keys"), Server.snapshot),
                   (stall_row("FLUSHALL"), lambda server: server.call("FLUSHALL")))


def measure_collection_stalls(harness: Harness, name: str, command: str) -> None:
    options = ("--load", "--rows", harness.rows, "--order", "shuffled")
    measure_stalls(harness, lambda server: harness.send(server, command, options),
                   (stall_row(f"snapshot of one {name}"), Server.snapshot),
                   (stall_row(f"DEL of one {name}"), lambda server: server.call("DEL", "big")))


def measure_expiry_stall(harness: Harness) -> None:
    def watch_expiry(server: Server) -> None:
        end = time.monotonic() + EXPIRY_WATCH_SECONDS
        while server.key_count() and time.monotonic() < end:
            time.sleep(0.1)
        if server.key_count() == harness.rows:
            raise Failure(f"no key expired within {EXPIRY_WATCH_SECONDS} seconds of its deadline")

    def measure(server: Server) -> Sample:
        # All keys share one deadline, which must lie past the end of the load. A trial tells when that is.
        trial = harness.send(server, f"{SET_TEXT} EX 3600", ("--load", "--rows", harness.rows // 10))
        server.call("FLUSHALL")
        deadline = time.time() + 2 + 2 * harness.rows / trial["per_second"]
        harness.load(server, Dataset((f"{SET_TEXT} PXAT {int(1000 * deadline)}",)), harness.rows)
        if (spare_seconds := deadline - time.time() - 0.5) < 0:
            raise Failure("the keys fell due before the probe could start")
        time.sleep(spare_seconds)
        sample = probe(harness, server, watch_expiry)
        server.call("FLUSHALL")
        return sample

    if harness.wants(row := stall_row("mass expiry")):
        with harness.servers(lambda _: None, NO_SNAPSHOTS) as servers:
            harness.record(row, harness.alternate(servers, measure, 1), "worst_ms")


def run(harness: Harness) -> None:
    harness.results.setting = (
        f"{harness.rows:,} members or keys for memory and waits; {members_for_speed(harness):,} members for "
        f"throughput, at pipeline {PIPELINE}, the median of {harness.rounds} runs of {harness.seconds:g} s")
    measure_memory(harness, "Set", "SADD set:{id} {repeat:1000} {member}", 4.5)
    measure_memory(harness, "Sorted set", "ZADD zset:{id} {repeat:1000} {time} {member}", 9)
    measure_memory(harness, "List", "RPUSH list:{id} {repeat:1000} {member}", 6)
    for (size_name, size), (spelling_name, spelling) in itertools.product(SIZES.items(), SPELLINGS.items()):
        for family in families(size, spelling):
            measure_family(harness, family, f"{size_name}, {spelling_name}", size)
    record_mean(harness)
    measure_keyspace_stalls(harness)
    measure_collection_stalls(harness, "set of text", "SADD big {repeat:100} {id|word}")
    measure_collection_stalls(harness, "sorted set of ids", "ZADD big {repeat:100} {time} {id}")
    measure_expiry_stall(harness)
