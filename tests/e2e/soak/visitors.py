"""Connections that come, do one thing that leaves state in the server, and go: often in the middle of it."""

import socket
import struct
import urllib.request

from support.resp import NULL_ARRAY, Error, Typed, encode
from support.wait import wait_until

# All of its keys expire within a second.
DATABASE = 18


def visit(dice, pair):
    """Names are never used twice, so whatever is kept for one adds up."""
    with pair.primary.connect(DATABASE, secure=dice.random() < 0.2) as guest, \
            pair.primary.connect(DATABASE) as other:
        dice.choice(VISITS)(dice, pair, guest, other, f"{dice.getrandbits(60):x}-name".encode())
        if dice.random() < 0.3:
            guest.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def leave_expiring_keys(dice, pair, guest, other, name):
    def soon():
        return dice.randint(1, 300)
    guest.load([*(("SET", f"limit:{dice.getrandbits(40)}", 1, "PX", soon()) for _ in range(30)),
                ("SET", name, dice.randbytes(300), "PX", soon()),
                ("HSETEX", name + b"h", "PX", soon(), "FIELDS", 2, "a", 1, "b", name),
                ("SADD", name + b"s", *range(200), name), ("PEXPIRE", name + b"s", soon())])


def pop(dice, pair, guest, other, name):
    waiting, feeding = dice.choice([
        (("BLPOP", name, name + b"2", 0), ("RPUSH", name, "job")),
        (("BZPOPMIN", name, 0), ("ZADD", name, 1, "job")),
        (("XREAD", "BLOCK", 0, "STREAMS", name, 0), ("XADD", name, "*", "job", 1))])
    guest.send(encode("PING") + encode(*waiting))
    assert guest.read() == "PONG"
    if dice.random() < 0.7:
        other.load([feeding])
        assert "job" in repr(guest.read())
        other("DEL", name)


def time_out(dice, pair, guest, other, name):
    assert guest("BRPOP", name, 0.001) == NULL_ARRAY


def listen(dice, pair, guest, other, name):
    with dice.choice(pair.nodes).connect(DATABASE) as listener:
        kind = dice.choice(["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"])
        assert listener(kind, name)[2] == 1
        guest("SPUBLISH" if kind == "SSUBSCRIBE" else "PUBLISH", name, "news")
        # A replica whose link is down gets no messages.
        if listener.socket.getpeername() == pair.primary.address:
            assert listener.read()[-1] == b"news"


def track(dice, pair, guest, other, name):
    guest.load([("HELLO", 3), ("CLIENT", "TRACKING", "ON", *dice.choice([[], ["BCAST", "PREFIX", name]])),
                ("GET", name)])
    other("SET", name, 1, "PX", 200)
    assert guest.read() == Typed(">", [b"invalidate", [name]])


def abandon_a_transaction(dice, pair, guest, other, name):
    guest.load([("CLIENT", "SETNAME", name), ("WATCH", name), ("MULTI",), ("SET", name, b"x" * 2000)])


def abandon_a_request(dice, pair, guest, other, name):
    guest.send(dice.choice([encode("SET", name, b"x" * 100_000)[:-9], b"*2\r\n$x\r\n",
                            encode("SELECT", 17) + encode("TABLE", "QUERY", "post:*", "SUM", "reposts"),
                            encode("SELECT", 17) + encode("KEYS", "*77*7"), encode("WAIT", 2, 0),
                            encode("MONITOR"), encode("ECHO", b"x" * 20_000) * 5]))


def abandon_a_handshake(dice, pair, guest, other, name):
    with socket.create_connection(dice.choice(pair.nodes).secure_address) as stranger:
        stranger.sendall(dice.choice([b"", b"\x16\x03\x01\x02\x00\x01", b"PING\r\n"]))


def script(dice, pair, guest, other, name):
    assert guest("EVAL", b"return cjson.encode{'%b'}" % name, 0) == b'["%b"]' % name
    assert isinstance(guest("EVAL", b"error('%b')" % name, 0), Error)
    if dice.random() < 0.05:
        assert guest("SCRIPT", "FLUSH") == "OK"


def log_in(dice, pair, guest, other, name):
    other.load([("ACL", "SETUSER", name, "on", ">secret", "~a*", "+get")])
    assert guest("AUTH", name, "secret") == "OK" and guest("GET", "b").code == "NOPERM"
    assert other("ACL", "DELUSER", name) == 1


def watch_over(dice, pair, guest, other, name):
    node = dice.choice(pair.nodes)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(node.metrics_url) as page:
        assert b"connected_clients" in page.read()
    guest.load([("CLIENT", "LIST"), ("SLOWLOG", "GET"), ("MEMORY", "STATS"), ("CRON", "LIST")])


VISITS = [leave_expiring_keys, pop, pop, time_out, listen, track, abandon_a_transaction, abandon_a_request,
          abandon_a_handshake, script, log_in, watch_over]


def wait_until_gone(node):
    """Nobody looks at the keys, so this is the work of the background pass."""
    def is_gone():
        info = client.info()
        return f"db{DATABASE}" not in info and not any(int(info[name]) for name in [
            "blocked_clients", "tracking_clients", "pubsub_clients", "watching_clients", "pubsub_channels",
            "pubsub_patterns", "pubsubshard_channels", "total_blocking_keys", "tls_handshakes_in_progress"])
    with node.connect() as client:
        wait_until(is_gone, "the visitors have left nothing behind")
