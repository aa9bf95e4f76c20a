"""Stock Sentinel fails Suanpan over, under a real client."""

import threading

import redis
from redis.sentinel import Sentinel

from support.replication import ask, count, info, wait_in_step
from support.sentinel import NAME
from support.wait import wait_until


class Application(threading.Thread):
    """Increments a counter through redis-py in Sentinel mode, and counts what it was told."""

    def __init__(self, sentinels):
        super().__init__(daemon=True)
        self.primary = Sentinel(sentinels.addresses, socket_timeout=5).master_for(NAME, socket_timeout=5)
        self.acknowledged = self.in_doubt = 0
        self.stopping = threading.Event()
        self.start()

    def run(self):
        while not self.stopping.is_set():
            try:
                self.primary.incr("total")
                self.acknowledged += 1
            except redis.RedisError:
                self.in_doubt += 1
                self.stopping.wait(0.01)

    def wait_for_writes(self):
        goal = self.acknowledged + 100
        wait_until(lambda: self.acknowledged > goal, "writes are acknowledged")

    def stop(self):
        self.stopping.set()
        self.join()


def test_sentinel_replaces_a_dead_primary_and_takes_it_back_as_a_replica(start_node, start_sentinels):
    old = start_node("# The first.", "sync-replicas 2")
    heir, other = (start_node(f"replicaof {old.host} {old.port}", f"replica-priority {priority}",
                              "sync-replicas 1")
                   for priority in (10, 0))
    sentinels = start_sentinels(old, count=3)
    sentinels.wait_for_replicas(2)
    application = Application(sentinels)
    application.wait_for_writes()

    old.kill()
    sentinels.wait_for_primary(heir)
    application.wait_for_writes()
    old.start()
    wait_until(lambda: info(old)["role"] == "slave", "the old primary is a replica")
    application.wait_for_writes()
    application.stop()

    total = int(ask(heir, "GET", "total"))
    assert application.acknowledged <= total <= application.acknowledged + application.in_doubt
    for node in (old, other):
        wait_in_step(node, heir)
        assert int(ask(node, "GET", "total")) == total
    assert count(heir, "sync_full") == 0

    # Each has its role in its config file.
    assert "replicaof" not in heir.config_file.read_text()
    assert old.config_file.read_text().startswith("# The first.\n")
    wait_in_step(old.restart(), heir)


def test_sentinel_fails_over_on_request(start_node, start_sentinels):
    old = start_node()
    heir = start_node(f"replicaof {old.host} {old.port}")
    ask(old, "SET", "key", 1)
    sentinels = start_sentinels(old)
    sentinels.wait_for_replicas(1)
    wait_in_step(heir, old)

    assert sentinels("SENTINEL", "FAILOVER", NAME) == "OK"
    sentinels.wait_for_primary(heir)
    assert ask(heir, "INCR", "key") == 2
    wait_in_step(old, heir)
    assert (ask(old, "GET", "key"), count(heir, "sync_full")) == (b"2", 0)
