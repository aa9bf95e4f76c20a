"""What stays resident after churn, and what real post texts cost."""

import random
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Harness
from bench.programs import REDIS
from bench.results import Row, Sample
from bench.server import PATIENCE_SECONDS, SETTLE_SECONDS, Failure, Server, wait_until

WASTE = "Percent resident beyond the live bytes"
TEXT_SIZE = "Resident bytes a text"
CPU = "Server CPU a command, in nanoseconds"
BYTES_PER_ROW = 600  # which --rows scales
DELETED_SHARE = 0.6
SECONDS_TO_COMPACT = 20
BATCH_BYTES = 256 * 1024
TEXT_FILES = ("weibo2018/train.txt", "weibo2018/test.txt")


@dataclass(frozen=True)
class Churn:
    name: str
    least: int
    most: int
    target: float
    counts_keys: bool = False
    share_of_bytes: float = 1


CHURNS = (
    Churn("Values of 9 to 11 KB", 9_000, 11_000, 2.5),
    Churn("Values of 90 to 110 KB", 90_000, 110_000, 2.5),
    Churn("Values of 50 to 500 bytes, with their keys", 50, 500, 15, counts_keys=True, share_of_bytes=0.4),
)


def request(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


def batches(requests: Iterable[bytes], most: int = 1000) -> Iterator[bytes]:
    batch: list[bytes] = []
    size = 0
    for one in requests:
        batch.append(one)
        size += len(one)
        if size >= BATCH_BYTES or len(batch) == most:
            yield b"".join(batch)
            batch, size = [], 0
    yield b"".join(batch)


def send(server: Server, pipelines: Iterable[bytes]) -> None:
    """The load generator has neither values of many sizes nor real texts."""
    ending = b"$16\r\nend-of-the-batch\r\n"
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as connection:
        for pipeline in pipelines:
            connection.sendall(pipeline + b"*2\r\n$4\r\nECHO\r\n" + ending)
            replies = b""
            while not replies.endswith(ending):
                if not (more := connection.recv(1 << 20)):
                    raise Failure("the server closed the connection")
                replies += more
            if replies.startswith((b"-", b"$-1")) or b"\r\n$-1\r\n" in replies:
                raise Failure(f"a reply is an error or a nil: {replies[:80]!r}")


def measure_churn(harness: Harness, churn: Churn) -> None:
    """Every key is set, then set again to another size in a random order, and then most are deleted."""
    row = Row(churn.name, WASTE, target_limit=churn.target)
    if not harness.wants(row):
        return
    dice = random.Random(1)
    count = max(int(harness.rows * BYTES_PER_ROW * churn.share_of_bytes * 2 / (churn.least + churn.most)), 10)
    keys = [b"post:%016x" % dice.getrandbits(64) for _ in range(count)]
    writes = [(key, dice.randint(churn.least, churn.most)) for key in [*keys, *dice.sample(keys, count)]]
    deleted = dice.sample(keys, int(count * DELETED_SHARE))
    sizes = dict(writes)
    for key in deleted:
        del sizes[key]
    live_bytes = sum(sizes.values()) + churn.counts_keys * sum(map(len, sizes))
    noise = dice.randbytes(churn.most)
    readings: dict[str, Future[Sample]] = {}

    def read_later(server: Server) -> Sample:
        time.sleep(SECONDS_TO_COMPACT)
        return {"waste": 100 * (server.grown_bytes() / live_bytes - 1),
                "with_the_empty_server": 100 * (server.resident_bytes() / live_bytes - 1)}

    def prepare(server: Server) -> None:
        if server.program.is_peer:
            server.call("CONFIG", "SET", "appendonly", "no")
        else:
            # What it has freed during its start goes back a moment later, and would count in its favour.
            time.sleep(1)
            server.empty_bytes = server.resident_bytes()
        send(server, batches(b"*3\r\n$3\r\nSET\r\n$21\r\n%b\r\n$%d\r\n%b\r\n" % (key, size, noise[:size])
                             for key, size in writes))
        send(server, batches(b"*2\r\n$3\r\nDEL\r\n$21\r\n%b\r\n" % key for key in deleted))
        readings[server.name] = pool.submit(read_later, server)
        server.expect_keys(len(sizes))

    with ThreadPoolExecutor() as pool, harness.servers(prepare) as servers:
        outcome = harness.alternate(servers, lambda server: readings[server.name].result(), 1)
    harness.record(row, outcome, "waste")


def read_posts(paths: Sequence[Path]) -> list[tuple[int, bytes]]:
    """Each line is an id, a label and the text. The oldest comes first."""
    lines = [line.split(b",", 2) for path in paths for line in path.read_bytes().splitlines()]
    return sorted((int(id.decode("utf-8-sig")), text) for id, _, text in lines)


def dictionaries(server: Server) -> int:
    info = server.call("TABLE", "INFO", "text:*")
    return int(info[info.index(b"dictionaries") + 1])


def measure_texts(harness: Harness, posts: list[tuple[int, bytes]]) -> None:
    """Suanpan trains on the older half of the posts. The newer half is then repeated at later ids, which
    gains it nothing, since each text is compressed by itself with a dictionary that has never seen it."""
    older, newer = posts[:len(posts) // 2], posts[len(posts) // 2:]
    span = newer[-1][0] - newer[0][0] + 1
    loaded = [(b"text:%d" % (id + turn * span), text)
              for turn in range(max(harness.rows // len(newer), 1)) for id, text in newer]
    count = len(older) + len(loaded)
    raw_bytes = sum(len(text) for _, text in [*older, *loaded]) / count
    writes = list(batches(request(b"SET", key, text) for key, text in loaded))
    picked = random.Random(1).sample(loaded, len(loaded) // 5)
    runs = {"GET": list(batches((request(b"GET", key) for key, _ in picked), 64)),
            "SET": list(batches((request(b"SET", key, text) for key, text in picked), 64))}

    def prepare(server: Server) -> None:
        if not server.program.is_peer:
            server.call("TABLE", "CREATE", "text:*", "TEXT")
        for pipeline in batches((request(b"SET", b"text:%d" % id, text) for id, text in older), 10):
            send(server, [pipeline])
            if not server.program.is_peer:
                server.come_to_rest(window_seconds=0.003)
        if not server.program.is_peer:
            wait_until(lambda: dictionaries(server) == 2, "the dictionaries")
        send(server, writes)
        server.expect_keys(count)

    def measure_size(server: Server) -> Sample:
        if not server.program.is_peer and dictionaries(server) != 2:
            raise Failure("a dictionary was trained on the repeated texts")
        return {"bytes": server.grown_bytes() / count}

    def measure_cpu(server: Server) -> Sample:
        sample = {}
        for name, pipelines in runs.items():
            before = server.cpu_seconds()
            send(server, pipelines)
            sample[name] = 1e9 * (server.cpu_seconds() - before) / len(picked)
        return sample

    with harness.servers(prepare) as servers:
        time.sleep(SETTLE_SECONDS)
        sizes, costs = harness.alternate(servers, measure_size, 1), harness.alternate(servers, measure_cpu)
    limit = min([raw_bytes * 2 / 3, *(sample["bytes"] / 2 for sample in sizes.rounds.get(REDIS, []))])
    row = Row(f"Real post texts of {raw_bytes:.0f} bytes", TEXT_SIZE, target_limit=limit)
    harness.record(row, sizes, "bytes")
    for name in runs:
        harness.record(Row(f"Real post texts, {name} at pipeline 64", CPU), costs, name)


def run(harness: Harness) -> None:
    megabytes = harness.rows * BYTES_PER_ROW / 1e6
    harness.results.setting = f"{megabytes:,.0f} MB of large values, and about {harness.rows:,} texts"
    for churn in CHURNS:
        measure_churn(harness, churn)
    paths = [harness.data / name for name in TEXT_FILES]
    if not harness.wants(Row("Real post texts", TEXT_SIZE)):
        return
    if all(path.exists() for path in paths):
        measure_texts(harness, read_posts(paths))
    else:
        harness.results.notes.append(f"Real post texts: skipped, since --data holds no {TEXT_FILES[0]}.")
