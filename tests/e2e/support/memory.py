"""Bringing a server to its memory limit."""

from .resp import Error
from .wait import wait_until

MB = 1 << 20
OOM = "OOM command not allowed when used memory > 'maxmemory'."


def figure(client, name):
    return int(client.info()[name])


def leave_room(client, room_bytes):
    """Sets maxmemory that far above what is in use, and returns it."""
    limit = figure(client, "capacity_used") + room_bytes
    assert client("CONFIG", "SET", "maxmemory", limit) == "OK"
    return limit


def fill(client, prefix="filler", size=50_000):
    """Writes keys until one is refused. Returns those that were taken."""
    keys = []
    while not isinstance(reply := client("SET", f"{prefix}-{len(keys)}", b"x" * size), Error):
        keys.append(f"{prefix}-{len(keys)}")
        assert len(keys) * size < 200 * MB, "no write was refused"
    assert reply == Error(OOM)
    return keys


def wait_for_state(client, state):
    wait_until(lambda: client.info("memory")["capacity_state"] == state, f"the capacity state is {state}")
