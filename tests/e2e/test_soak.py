"""Everything at once, round after round, against a real Redis. `make soak` runs it for 30 minutes.

Each round has a site's traffic, random commands of every family, visitors, snapshots and an engine swap, with
I/O threads and more rows than fit in memory; and in its middle a kill or a failover.
"""

import collections
import contextlib
import itertools
import random
import shutil
import statistics
import time

import pytest

pytest.register_assert_rewrite("soak")

from soak import gauges, site, visitors  # noqa: E402
from soak.pair import Node, Pair  # noqa: E402
from support.resp import encode  # noqa: E402
from support.snapshots import wait_for_snapshot  # noqa: E402
from support.wait import wait_until  # noqa: E402
from test_tls import files, free_port, tls_options  # noqa: E402, F401
from workload.duel import Duel  # noqa: E402

DATABASES = ("--databases", 19)
ENGINES = ["one.so", "other.so"]
# How far a figure of the elder may rise from the second quarter of a run to the last: a factor and a sum.
# They allow for the scatter between rounds, and are far below what one leak in each round would add up to.
LEEWAY = {"resident_kb": (1.05, 0), "besides_rows_kb": (1.1, 0), "descriptors": (1, 1), "threads": (1, 0),
          "mappings": (1, 20), "disk_kb": (1.25, 0)}


class Skirmish(Duel):
    """A duel that leaves the site's databases alone, and is taken a move at a time."""

    def move(self):
        self._switch(self.dice.choice([2, 3]), self.dice.database())
        self.dice.choices([self._singly, self._pipeline, self._transaction, self._probe, self._change_tables],
                          [5, 8, 6, 2, 1])[0]()

    def follow(self, server):
        self.close()
        self.server = server
        self._connect()

    def check(self, server):
        self.follow(server)
        self._compare_keyspaces()

    def close(self):
        for client in itertools.chain.from_iterable(self._connections.values()):
            client.close()

    def clear(self):
        """On the server that it last followed."""
        for database in range(site.DATABASE):
            self._switch(2, database)
            assert self._ours("FLUSHDB") == self._theirs("FLUSHDB") == "OK"
            self._ours.load(("TABLE", "DROP", pattern) for pattern in self._ours("TABLE", "LIST"))
        self.close()
        return len(self._history)

    def _commands(self, most):
        return [command for command in super()._commands(most) if command.arguments[0].upper() != b"FLUSHALL"]


class Soak:
    def __init__(self, pair, oracle, seed, posts, steps):
        self.pair, self.oracle, self.steps = pair, oracle, steps
        self.dice = random.Random(seed)
        self.site = site.Site(self.dice, posts)
        self.model = oracle.client()
        self.model("SELECT", site.DATABASE)
        self.tally = collections.Counter()
        self.samples = []
        self.rest = lambda: None
        with pair.primary.connect(site.DATABASE) as client:
            self.site.populate(client, self.model)
            client.load([("SELECT", visitors.DATABASE),
                         ("CRON", "ADD", "tick", "@every 1s", "SET", "tick", 1, "PX", 1)])

    def run_round(self, fault):
        dice, pair = self.dice, self.pair
        self.site.renew(self.steps * 60)
        duel = Skirmish(pair.primary.server, self.oracle, dice.random(), wide=dice.random() < 0.5)
        for node in pair.nodes:
            node.ask("CONFIG", "SET", "appendfsync", dice.choice(["always", "everysec", "everysec", "no"]))
            node.ask("CONFIG", "SET", "io-threads", dice.choice([1, 2, 3, 3]),
                     "io-threads-always-active", dice.choice(["yes", "yes", "no"]))
        pair.elder.ask("BGSAVE", "SCHEDULE")
        self.serve(duel)
        pair.younger.ask("BGSAVE", "SCHEDULE")
        fault(self)
        self.tally[fault.__name__] += 1
        duel.follow(pair.primary.server)
        with self.swapping_engines():
            self.serve(duel)

        pair.wait_in_step()
        duel.check(pair.replica.server)
        duel.check(pair.primary.server)
        self.tally["random commands"] += duel.clear()
        with pair.replica.connect(site.DATABASE) as client:
            self.site.check_query(client, self.model)
        self.samples.append(self.measure_elder())

    def serve(self, duel):
        """While the site's batch is on its way, the duel makes a move and a visitor calls."""
        def meanwhile():
            duel.move()
            visitors.visit(self.dice, self.pair)

        wait_until(lambda: self.pair.replica.info()["loading"] == "0", "the replica has loaded")
        with self.pair.primary.connect(site.DATABASE, secure=self.dice.random() < 0.5) as client:
            for step in range(self.steps):
                batch = self.site.batch(self.dice.choice([1, 100, 1000]))
                self.site.exchange(client, self.model, batch, meanwhile)
                if step % 10 == 0:
                    self.site.check_query(client, self.model)
                self.rest()
        self.tally["visits"] += self.steps

    @contextlib.contextmanager
    def swapping_engines(self):
        with self.pair.elder.connect() as one, self.pair.younger.connect() as other:
            for client in (one, other):
                engine = ENGINES[client.info("server")["engine_file"].endswith(ENGINES[0])]
                client.send(encode("CONFIG", "SET", "engine", engine))
            yield
            assert one.read() == other.read() == "OK"

    def kill(self, node, promote=False, wipe=False):
        """Under writes. The model gets those that the primary then has: at least all that it acknowledged."""
        pair, transactions = self.pair, [self.site.transaction() for _ in range(100)]
        if promote:
            pair.wait_in_step()
        before, acknowledged = int(self.model("GET", "kept") or 0), self.dice.randrange(len(transactions))
        with pair.primary.connect(site.DATABASE) as client:
            client.send(b"".join(transactions[:acknowledged]) + encode("WAIT", int(promote), 0))
            while not isinstance(client.read(), int):
                pass
            client.send(b"".join(transactions[acknowledged:]))
            while not isinstance(client.read(), list):
                pass
            acknowledged += not promote
            node.server.kill()
            if node is pair.replica:
                for _ in transactions[acknowledged:]:
                    while not isinstance(client.read(), list):
                        pass
        if wipe:
            node.wipe()
        if promote:
            pair.promote()
        pair.revive(node)
        with pair.primary.connect(site.DATABASE) as client:
            kept = int(client("GET", "kept") or 0) - before
        assert acknowledged <= kept <= len(transactions)
        self.model.send(b"".join(transactions[:kept]) + encode("DBSIZE"))
        while not isinstance(self.model.read(), int):
            pass

    def kill_replica(self):
        self.kill(self.pair.replica)

    def replace_replica(self):
        self.kill(self.pair.replica, wipe=True)
        self.pair.wait_in_step()

    def fail_over(self):
        self.pair.fail_over()

    def kill_primary(self):
        self.kill(self.pair.primary)

    def kill_primary_and_promote(self):
        self.kill(self.pair.primary, promote=True)
        self.pair.wait_in_step()

    def measure_elder(self):
        for node in self.pair.nodes:
            visitors.wait_until_gone(node)
        with self.pair.elder.connect() as client:
            wait_for_snapshot(client)
            assert client("SCRIPT", "FLUSH") == "OK"
            wait_until(lambda: client.info("memory")["lazyfree_pending_objects"] == "0", "all is freed")
        return gauges.measure(self.pair.elder)

    def compare(self):
        self.pair.wait_in_step()
        one, other = (node.connect(site.DATABASE) for node in self.pair.nodes)
        with one, other:
            return self.site.compare(self.model, one, other)


# The elder is the primary before these and after them, so it is the younger that each kills.
CYCLE = [Soak.kill_replica, Soak.replace_replica, Soak.fail_over, Soak.kill_primary,
         Soak.kill_primary_and_promote]


def assert_flat(samples):
    """By medians over whole cycles, since the elder's role changes within one."""
    quarter = len(samples) // len(CYCLE) // 4 * len(CYCLE)
    assert quarter > 0, "the run is too short to show a trend"
    grown = []
    for name, (factor, extra) in LEEWAY.items():
        values = [sample[name] for sample in samples]
        early, late = statistics.median(values[quarter:2 * quarter]), statistics.median(values[-quarter:])
        print(f"{name}: {early} in the second quarter, {late} in the last, at most {max(values)}")
        grown += [name] * (late > early * factor + extra)
    assert not grown


@pytest.fixture
def engines(build, tmp_path):
    """Only the sanitizers' build has two that differ."""
    (tmp_path / "engines").mkdir()
    for name, file in zip(ENGINES, itertools.cycle(build.glob("suanpan-engine*.so"))):
        shutil.copy(file, tmp_path / "engines" / name)
    return "--engine-dir", tmp_path / "engines", "--engine-swap-every", 0


def pytest_generate_tests(metafunc):
    minutes = metafunc.config.getoption("soak_minutes")
    marks = [pytest.mark.timeout(0)] if minutes else []
    metafunc.parametrize("minutes", [pytest.param(minutes, marks=marks)])


def test_everything_at_once_leaves_equal_data_and_no_growth(
        new_server, oracle, engines, files, free_port, pytestconfig, minutes):  # noqa: F811
    seed = pytestconfig.getoption("first_seed")
    # A sanitizer's own memory would count against maxmemory, and a short run has no time to fill it.
    limit = ("--maxmemory", "64mb") if minutes else ("--maxmemory-tables", "200kb")
    options = [*DATABASES, *tls_options(files), *limit, "--tls-replication", "yes", "--table-threshold", 20,
               *engines, "--notify-keyspace-events", "KEA", "--snapshot-rate", "10mb",
               "--io-threads", 3, "--io-threads-always-active", "yes",
               "--snapshot-after-log", "8mb", "--log-segment-size", "1mb", "--log-retention-size", "32mb"]
    pair = Pair(*(Node(new_server(*options), free_port(), free_port(), files) for _ in range(2)))
    oracle.options += DATABASES
    soak = Soak(pair, oracle.restart(), seed, posts=100_000 if minutes else 1000, steps=100 if minutes else 6)
    pace = gauges.Pace([oracle, *(node.server for node in pair.nodes)], share=1 / 3)
    if minutes:
        soak.rest = pace.rest

    end = time.monotonic() + 60 * minutes
    while not soak.samples or time.monotonic() < end:
        for fault in CYCLE:
            soak.run_round(fault)
            print(f"{fault.__name__:>24}", *(f"{name} {value}" for name, value in soak.samples[-1].items()),
                  flush=True)

    keys, elder = soak.compare(), pair.elder.info()
    pair.elder.server.kill()
    pair.revive(pair.elder)
    assert soak.compare() == keys
    counts = {name: int(elder[name]) for name in ["total_commands_processed", "total_connections_received",
              "engine_swaps", "rdb_saves", "cold_merges", "cold_reads", "expired_keys", "total_cron_runs"]}
    print(f"{keys} keys are equal, after {soak.site.sent} of the site's requests and {dict(soak.tally)}")
    print(f"The elder lived for {elder['uptime_in_seconds']} s: {counts}")
    assert all(counts.values())
    if minutes:
        assert_flat(soak.samples)
