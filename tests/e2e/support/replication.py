"""Setting up replicas, and looking at them."""

import contextlib
import random

from .resp import Client, Error
from .wait import wait_until


def ask(server, *command):
    with Client(server.address) as client:
        return client(*command)


def info(server):
    """Asks again if Sentinel closes the connection, as it does whenever it changes a server's role."""
    def attempt():
        with contextlib.suppress(ConnectionResetError), Client(server.address) as client:
            return client.info()
    return wait_until(attempt, "INFO is answered")


def count(server, name):
    return int(info(server)[name])


def point(replica, primary):
    """`primary` may be a relay."""
    def is_taken():
        reply = ask(replica, "REPLICAOF", primary.host, primary.port)
        assert not isinstance(reply, Error) or reply.code == "LOADING", reply
        return not isinstance(reply, Error)
    wait_until(is_taken, "REPLICAOF is taken")


def replicaof(primary):
    """As options, which outlast a restart."""
    return "--replicaof", primary.host, primary.port


def wait_in_step(replica, primary):
    def in_step():
        theirs, ours = info(primary), info(replica)
        listed = f"port={replica.port},state=online,offset={theirs['master_repl_offset']},"
        return (ours.get("master_link_status") == "up" and theirs["loading"] == "0"
                and ours["master_repl_offset"] == theirs["master_repl_offset"]
                and any(listed in line for line in theirs.values()))
    wait_until(in_step, "the replica has all of its primary's log")


def follow(replica, primary):
    point(replica, primary)
    wait_in_step(replica, primary)
    return replica


def wait_for_reason(replica, words):
    wait_until(lambda: words in info(replica).get("master_link_down_reason", ""),
               f"the link is down for {words!r}")


def noise(prefix, count, size=1000):
    """Commands that write values which do not compress."""
    dice = random.Random(prefix)
    return [("SET", f"{prefix}:{number}", dice.randbytes(size)) for number in range(count)]
