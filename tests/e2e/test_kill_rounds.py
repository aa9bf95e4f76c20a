"""kill -9 in mid-snapshot under writes, round after round, against a model. `make soak` runs 1,000 rounds."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import Error, as_dict, encode
from support.tables import assert_holds, counters, steady_ids, write_all
from support.wait import wait_until


class Writer:
    """Sends random transactions on keys of its own, and knows what those may hold."""

    DEPTH = 8

    def __init__(self, number, seed):
        self.dice = random.Random(f"{seed} {number}")
        ids = range(number * 100, number * 100 + 100)
        self.strings = [f"{stem}:{id}" for stem in ["likes", "text"] for id in ids]
        self.hashes = [f"post:{id}" for id in ids]
        self.model = {}
        self.in_doubt = []  # the transactions that were sent and not answered, oldest first
        self.acknowledged = 0

    def invent(self):
        dice = self.dice
        counter, text = dice.choice(self.strings[:100]), dice.choice(self.strings[100:])
        post, field = dice.choice(self.hashes), dice.choice([b"like", b"view", b"repost"])
        return dice.choice([
            ("INCRBY", counter, dice.randrange(10 ** dice.randrange(1, 10))), ("INCRBY", counter, 1),
            ("HINCRBY", post, field, dice.randrange(100)), ("HINCRBY", post, field, 1), ("HDEL", post, field),
            ("APPEND", text, b"x" * dice.randrange(1, 300)), ("SET", text, b"%d" % dice.randrange(100)),
            ("DEL", dice.choice([counter, text, post]))])

    def apply(self, transaction):
        model = self.model
        for name, key, *rest in transaction:
            if name == "INCRBY":
                model[key] = b"%d" % (int(model.get(key, 0)) + rest[0])
            elif name in ("APPEND", "SET"):
                model[key] = (model.get(key, b"") if name == "APPEND" else b"") + rest[0]
            elif name == "HINCRBY":
                fields = model.setdefault(key, {})
                fields[rest[0]] = b"%d" % (int(fields.get(rest[0], 0)) + rest[1])
            elif name == "HDEL":
                model.get(key, {}).pop(rest[0], None)
            if name == "DEL" or not model.get(key):
                model.pop(key, None)

    def run(self, client):
        with contextlib.suppress(ConnectionError), client:
            while True:
                self.in_doubt = [[self.invent() for _ in range(3)] for _ in range(self.DEPTH)]
                client.send(b"".join(encode(*command) for transaction in self.in_doubt
                                     for command in [("MULTI",), *transaction, ("EXEC",)]))
                while self.in_doubt:
                    replies = [client.read() for _ in range(5)][-1]
                    assert not any(isinstance(reply, Error) for reply in replies)
                    self.apply(self.in_doubt.pop(0))
                    self.acknowledged += 1

    def check(self, client):
        """The keys hold all that was acknowledged, and then some whole transactions in doubt, in order."""
        values = client("MGET", *self.strings)
        values += map(as_dict, client.load(("HGETALL", key) for key in self.hashes))
        found = {key: value for key, value in zip(self.strings + self.hashes, values) if value}
        while found != self.model and self.in_doubt:
            self.apply(self.in_doubt.pop(0))
        assert found == self.model


def pytest_generate_tests(metafunc):
    rounds = metafunc.config.getoption("kill_rounds")
    marks = [pytest.mark.timeout(0)] if rounds else []
    metafunc.parametrize("rounds", [pytest.param(rounds or 12, marks=marks)])


def test_kill_9_in_mid_snapshot_loses_nothing(start_server, pytestconfig, rounds):
    seed = pytestconfig.getoption("first_seed")
    dice = random.Random(seed)
    server = start_server("--table-threshold", 20, "--log-segment-size", "64kb", "--log-retention-size", 0,
                          "--snapshot-rate", "2mb", "--snapshot-after-log", 1)
    bystanders = counters("views:*", steady_ids(2000)) | {b"note %d" % n: b"text" * 50 for n in range(300)}
    write_all(server.client(), bystanders)
    writers = [Writer(number, seed) for number in range(2)]

    # Only a kill that leaves an unfinished snapshot counts as a round, but all are checked.
    for kills in itertools.count(1):
        client = server.client()
        client("CONFIG", "SET", "appendfsync", dice.choice(["always", "everysec", "no"]))
        goal, saves = writers[0].acknowledged + dice.randrange(1, 60), dice.choice([0, 0, 1])

        def time_has_come():
            client("BGSAVE")
            return (int(client.info("persistence")["rdb_saves"]) >= saves and writers[0].acknowledged >= goal
                    and any(server.dir.glob("*.snap.new")))

        with ThreadPoolExecutor(len(writers)) as pool:
            runs = [pool.submit(writer.run, server.client()) for writer in writers]
            try:
                wait_until(time_has_come, "a snapshot is under way")
            finally:
                server.process.kill()
            for run in runs:
                run.result()
        server.kill()
        rounds -= any(server.dir.glob("*.snap.new"))

        client = server.start().client()
        for writer in writers:
            writer.check(client)
        assert client("DBSIZE") == len(bystanders) + sum(len(writer.model) for writer in writers)
        assert_holds(client, bystanders)
        if rounds == 0:
            break
    print(f"{kills} kills, {sum(writer.acknowledged for writer in writers)} acknowledged transactions")
