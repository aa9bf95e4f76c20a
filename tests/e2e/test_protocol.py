"""Requests in every shape, good and bad, and how they may be cut up on the way."""

import random
import socket
import zlib

import pytest

from support.resp import NULL, Error, encode
from support.wait import wait_until


def replies_until_closed(server, request):
    client = server.client()
    client.send(request)
    return client.read_to_end()


def digest(data):
    """Spares pytest from showing the difference between two huge strings."""
    return len(data), zlib.crc32(data)


def test_inline_commands_end_with_either_line_ending_and_blank_lines_are_skipped(server):
    request = b"PING\r\nset  a \t 41 \n\r\n\n   \r\nINCR a\r\n*0\r\n*-1\r\n" + encode("GET", "a") + b"QUIT\n"
    assert replies_until_closed(server, request) == b"+PONG\r\n+OK\r\n:42\r\n$2\r\n42\r\n+OK\r\n"


@pytest.mark.parametrize("written, meant", [
    (rb'"two words"', b"two words"),
    (rb'""', b""),
    (rb"''", b""),
    (rb'"\x00\xfF\n\r\t\b\a\\\""', b'\x00\xff\n\r\t\b\a\\"'),
    (rb'"\xZZ\q"', b"xZZq"),
    (rb"'it\'s \n'", rb"it's \n"),
    (rb'half" quoted"', b"half quoted"),
    (rb"back\nslash", rb"back\nslash"),
    ("算盘".encode(), "算盘".encode()),
])
def test_inline_arguments_can_be_quoted(client, written, meant):
    client.send(b"ECHO " + written + b"\r\n")
    assert client.read() == meant


def test_a_request_can_arrive_one_byte_at_a_time(server):
    slow, other = server.client(), server.client()
    request = encode("SET", "key", "a\r\nb") + b'APPEND key " c"\r\n' + encode("GET", "key")
    for position in range(len(request)):
        slow.send(request[position:position + 1])
        assert other("PING") == "PONG"  # The round trip lets the server see each byte alone.
    assert [slow.read() for _ in range(3)] == ["OK", 6, b"a\r\nb c"]


def test_interleaved_pipelines_cut_at_random_places_keep_their_order(server):
    dice = random.Random(1)
    clients = [server.client() for _ in range(8)]
    unsent = {client: b"".join(encode("INCR", f"c:{number}") + encode("ECHO", "x" * size)
                               for size in range(300))
              for number, client in enumerate(clients)}
    while unsent:
        client = dice.choice(list(unsent))
        cut = dice.choice([1, 2, 17, 400, 3000])
        client.send(unsent[client][:cut])
        unsent[client] = unsent[client][cut:]
        if not unsent[client]:
            del unsent[client]
    for client in clients:
        for size in range(300):
            assert (client.read(), client.read()) == (size + 1, b"x" * size)


MALFORMED = {
    "count is text": (b"*x\r\n", b"invalid multibulk length"),
    "count is empty": (b"*\r\n", b"invalid multibulk length"),
    "count has a leading zero": (b"*01\r\n", b"invalid multibulk length"),
    "count is too large": (b"*3000000000\r\n", b"invalid multibulk length"),
    "count overflows": (b"*18446744073709551617\r\n", b"invalid multibulk length"),
    "argument is not bulk": (b"*2\r\n$3\r\nDEL\r\n:1\r\n", b"expected '$', got ':'"),
    "length is text": (b"*2\r\n$3\r\nDEL\r\n$x\r\n", b"invalid bulk length"),
    "length is negative": (b"*2\r\n$3\r\nDEL\r\n$-1\r\n", b"invalid bulk length"),
    "length is past 512 MB": (b"*3\r\n$3\r\nSET\r\n$4\r\nsafe\r\n$536870913\r\n", b"invalid bulk length"),
    "length overflows": (b"*2\r\n$3\r\nDEL\r\n$18446744073709551620\r\nsafe\r\n", b"invalid bulk length"),
    "quote is left open": (b'SET safe "1\r\n', b"unbalanced quotes in request"),
    "text follows a quote": (b'SET safe "1"2\r\n', b"unbalanced quotes in request"),
    "endless inline": (b"SET safe " + b"1" * 66_000, b"too big inline request"),
    "endless count": (b"*" + b"1" * 66_000, b"too big mbulk count string"),
    "endless length": (b"*1\r\n$" + b"1" * 66_000, b"too big bulk count string"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_request_ends_its_own_connection_and_nothing_else(server, case):
    request, complaint = MALFORMED[case]
    bystander = server.client()
    assert bystander("SET", "safe", 5) == "OK"
    half_sent = encode("INCR", "safe")
    bystander.send(half_sent[:-5])

    replies = replies_until_closed(server, encode("INCR", "before") + request)

    assert replies == b":1\r\n-ERR Protocol error: " + complaint + b"\r\n"
    bystander.send(half_sent[-5:])
    assert bystander.read() == 6


@pytest.mark.parametrize("last_words", [b"*x\r\n", b"QUIT\r\n"])
def test_nothing_runs_after_the_request_that_ends_a_connection(server, client, last_words):
    assert replies_until_closed(server, last_words + encode("SET", "after", 1)).count(b"\r\n") == 1
    assert client("EXISTS", "after") == 0


def test_a_web_page_cannot_post_commands(server, client):
    replies_until_closed(server, b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET planted 1\r\nQUIT\r\n")
    assert client("EXISTS", "planted") == 0


def test_announcing_a_huge_request_takes_no_memory(server, client):
    before = int(client.info("memory")["used_memory_rss"])
    for _ in range(10):
        server.client().send(b"*2000000000\r\n$3\r\nDEL\r\n")
        server.client().send(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\nonly this")
    assert server.client()("PING") == "PONG"
    assert int(client.info("memory")["used_memory_rss"]) - before < 200_000_000


def test_damaged_requests_never_harm_the_server(server, client):
    dice = random.Random(2)
    good = encode("SET", "c:1", 10) + b'ECHO "a\\x41" \'b\'\r\n' + encode("HINCRBY", "post:2", "like", -1)
    assert client("SET", "untouched", "here") == "OK"
    for _ in range(400):
        request = bytearray(good)
        for _ in range(dice.randint(1, 4)):
            position = dice.randrange(len(request))
            request[position:position + dice.randint(0, 2)] = dice.choice([
                b"", b"\r", b"\n", b"*", b"$", b"-", b'"', b"\\", b"\0", b"9", b"99999", dice.randbytes(3)])
        with server.client() as sender:
            sender.send(request)
            sender.socket.shutdown(socket.SHUT_WR)
            sender.read_to_end()
    assert client("GET", "untouched") == b"here"


def test_errors_cannot_be_split_into_two_replies_by_line_breaks_in_arguments(client):
    assert client("NO\r\n+OK", "a\r\nb") == Error(
        "ERR unknown command 'NO  +OK', with args beginning with: 'a  b' ")
    assert client("PING") == "PONG"


def test_a_huge_pipeline_can_be_written_before_any_reply_is_read(server, client, scaled):
    count, text = scaled(200_000), b"x" * 200
    assert client("SET", "text", text) == "OK"

    # Both directions are far more than the kernel buffers, so the server must keep reading.
    client.send((encode("INCR", "c:1") + encode("GET", "text") + encode("ECHO", text)) * count + b"QUIT\r\n")

    assert server.client()("PING") == "PONG"
    bulk = b"$200\r\n" + text + b"\r\n"
    expected = b"".join(b":%d\r\n%b%b" % (n, bulk, bulk) for n in range(1, count + 1)) + b"+OK\r\n"
    assert digest(client.read_to_end()) == digest(expected)


def test_a_command_can_have_a_great_many_arguments(client, scaled):
    keys = [f"k{number:x}z" for number in range(scaled(100_000))]
    assert client("MSET", *[argument for key in keys for argument in (key, key)]) == "OK"
    assert client("MGET", *keys) == [key.encode() for key in keys]
    assert client("DEL", *keys) == len(keys)


def test_big_binary_keys_and_values_come_back_whole_even_after_a_crash(server, client, scaled):
    dice = random.Random(3)
    key, value = dice.randbytes(1_000_000), dice.randbytes(scaled(40_000_000))
    assert client.pipeline([("SET", key, value), ("HSET", "hash", key, key), ("APPEND", key, "!")]) == [
        "OK", 1, len(value) + 1]

    client = server.restart(kill=True).client()

    assert digest(client("GET", key)) == digest(value + b"!")
    assert [digest(item) for item in client("HGETALL", "hash")] == [digest(key)] * 2


def test_a_string_cannot_grow_past_512_mb(client):
    assert client("SETRANGE", "key", 512 * 2 ** 20, "x") == Error(
        "ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    assert client("EXISTS", "key") == 0


@pytest.mark.parametrize("reply_size", [10, 8_000_000])
def test_a_client_that_closes_its_sending_side_still_gets_its_replies(client, reply_size):
    assert client("SETRANGE", "value", reply_size - 1, "x") == reply_size
    client.send(encode("GET", "value") + encode("INCR", "c:1") + b"*2\r\n$3\r\nGET")
    client.socket.shutdown(socket.SHUT_WR)
    assert len(client.read()) == reply_size
    assert client.read_to_end() == b":1\r\n"


def test_clients_that_vanish_leave_no_half_done_work(server, client):
    assert client("SET", "big", b"x" * 1_000_000) == "OK"
    for last_words in [encode("SET", "half", "value")[:-4], b"SET half value",
                       encode("MULTI") + encode("SET", "half", 1), encode("GET", "big") * 30]:
        with server.client() as vanishing:
            assert vanishing("WATCH", "half") == "OK"
            vanishing.send(last_words)
    wait_until(lambda: client.info("clients")["connected_clients"] == "1", "they are forgotten")
    assert client("SETNX", "half", 1) == 1


def test_hello_switches_protocol_in_the_middle_of_a_pipeline(client):
    assert client("HSET", "hash", "field", 1) == 1
    reads = [("GET", "missing"), ("HGETALL", "hash")]
    replies = client.pipeline([*reads, ("HELLO", 3), *reads, ("HELLO", 2), *reads])
    assert replies[0:2] == replies[6:8] == [None, [b"field", b"1"]]
    assert replies[3:5] == [NULL, {b"field": b"1"}]
    assert list(replies[2]) == replies[5][::2] == [
        b"server", b"version", b"proto", b"id", b"mode", b"role", b"modules"]
    assert (replies[2][b"version"], replies[2][b"mode"], replies[2][b"role"]) == (
        b"7.2.4", b"standalone", b"master")
