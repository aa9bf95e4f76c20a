"""KEYS, which lets other clients run."""

import pytest

from support.resp import encode


@pytest.fixture
def names(client):
    """Enough rows and ordinary keys for KEYS to take many turns."""
    names = [b"c:%d" % number for number in range(60_000)] + [b"k%dk%d" % (n, n) for n in range(20_000)]
    assert client("TABLE", "CREATE", "c:*") == "OK"
    client.load(("MSET", *(word for name in names[at:at + 1000] for word in (name, 1)))
                for at in range(0, len(names), 1000))
    return names


def start_keys(server, client):
    """A client whose KEYS has begun: what it publishes first is sent only after the first slice."""
    lister = server.client(protocol=3)
    client("SUBSCRIBE", "begun")
    lister.send(encode("PUBLISH", "begun", "") + encode("KEYS", "*") + encode("PING"))
    client.read()
    client("UNSUBSCRIBE")
    assert lister.read() == 1
    return lister


def test_each_key_appears_once_while_rows_leave_their_table(server, client, names):
    lister = start_keys(server, client)
    client.load([*[("APPEND", name, "x") for name in names[:60_000:97]], ("TABLE", "DROP", "c:*")])
    assert sorted(lister.read()) == sorted(names)
    assert lister.read() == "PONG"


def test_a_flush_or_a_disconnect_ends_the_walk(server, client, names):
    start_keys(server, client).close()
    lister = start_keys(server, client)
    assert client("FLUSHALL") == "OK"
    assert set(lister.read()) <= set(names)
    assert lister.read() == "PONG"


def test_in_a_transaction_it_runs_at_once(client, names):
    listed, deleted = client.pipeline([("MULTI",), ("KEYS", "*"), ("DEL", "c:1"), ("EXEC",)])[-1]
    assert (sorted(listed), deleted) == (sorted(names), 1)


def test_a_huge_scan_count_is_bounded(client, names):
    cursor, found = client("SCAN", 0, "COUNT", 10 ** 12)
    assert cursor != b"0"
    assert 9000 < len(found) < 11_000
