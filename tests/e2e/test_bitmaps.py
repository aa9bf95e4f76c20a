"""Bitmaps: what the oracle test seldom reaches, and what goes to the log."""

import functools
import operator
import random

import pytest

from support.events import events_of
from support.resp import INT64_MAX, INT64_MIN, Error
from support.tables import rows

MIB = 2 ** 20
OPERATORS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def as_bits(value):
    return "".join(f"{byte:08b}" for byte in value)


def test_counting_starts_and_ends_at_any_bit(client):
    dice = random.Random(1)
    value = dice.randbytes(700)
    bits = as_bits(value)
    spans = [sorted(dice.choices(range(len(bits)), k=2)) for _ in range(2000)]
    client("SET", "bitmap", value)

    counts = client.load(("BITCOUNT", "bitmap", first, last, "BIT") for first, last in spans)

    assert counts == [bits[first:last + 1].count("1") for first, last in spans]


@pytest.mark.parametrize("bit", [0, 1])
def test_a_lone_bit_is_found_wherever_it_lies(client, bit):
    client("SET", "bitmap", (b"\0" if bit else b"\xff") * 200)
    for offset in range(0, 1600, 3):
        assert client.load([
            ("SETBIT", "bitmap", offset, bit),
            ("BITPOS", "bitmap", bit),
            ("BITPOS", "bitmap", bit, offset // 2, offset, "BIT"),
            ("BITPOS", "bitmap", bit, offset + 1, -1, "BIT"),
            ("BITPOS", "bitmap", bit, 0, offset + 1, "BIT"),
            ("SETBIT", "bitmap", offset, 1 - bit),
        ]) == [1 - bit, offset, offset, -1, offset, bit]


@pytest.mark.parametrize("name", OPERATORS)
def test_bitop_pads_short_sources_and_outlasts_a_crash(server, client, name):
    values = [random.Random(length).randbytes(length) for length in (200_003, 300_001, 150_017)]
    client.load(("SET", f"source{index}", value, "EX", 10_000) for index, value in enumerate(values))
    numbers = [int.from_bytes(value, "little") for value in values]

    assert client("BITOP", name, "source1", "source0", "source1", "source2") == 300_001

    client = server.restart(kill=True).client()
    assert client("GET", "source1") == functools.reduce(OPERATORS[name], numbers).to_bytes(300_001, "little")
    assert client("TTL", "source1") == -1


def test_only_bytes_that_change_are_logged(server, client):
    def logged_by(*command):
        before = int(client.info()["log_position"])
        client.load([command])
        return int(client.info()["log_position"]) - before

    assert 0 < logged_by("SETBIT", "seen", 8 * MIB - 1, 1) < 100
    assert 0 < logged_by("BITFIELD", "seen", "INCRBY", "u16", "#1000", 513, "SET", "i8", 0, -1) < 100
    assert logged_by("SETBIT", "seen", 8 * MIB - 1, 1) == 0
    assert logged_by("BITFIELD", "seen", "SET", "u16", "#1000", 513, "INCRBY", "u8", 64, 0) == 0

    client = server.restart(kill=True).client()
    assert client("GET", "seen") == (b"\xff".ljust(2000, b"\0") + b"\2\1").ljust(MIB - 1, b"\0") + b"\1"


def test_a_row_is_the_text_of_its_integer(server, client):
    client.load([("TABLE", "CREATE", "likes:*"), ("SET", "likes:1", 10, "EX", 10_000), ("SET", "likes:2", 6)])

    assert client("BITCOUNT", "likes:1") == as_bits(b"10").count("1")
    assert client("BITFIELD_RO", "likes:1", "GET", "u8", 8) == [ord("0")]
    assert client("SETBIT", "likes:1", 15, 0) == 0
    assert client("BITOP", "AND", "likes:3", "likes:2", "likes:2") == 1
    assert rows(client, "likes:*") == 3

    assert client("SETBIT", "likes:1", 15, 1) == 0
    assert client("INCR", "likes:1") == 12
    assert client("BITFIELD", "likes:2", "SET", "u8", 0, ord("x")) == [ord("6")]
    client = server.restart(kill=True).client()
    assert client("MGET", "likes:1", "likes:2", "likes:3") == [b"12", b"x", b"6"]
    assert client("TTL", "likes:1") > 0


def test_a_write_that_fails_to_fit_its_field_still_grows_the_string(client):
    assert client("BITFIELD", "fields", "OVERFLOW", "FAIL", "SET", "u4", 20, 16) == [None]
    assert client("GET", "fields") == b"\0\0\0"


def test_the_extremes_saturate_on_their_own_side(client):
    operations = ["SET", "i8", 0, INT64_MIN, "SET", "i8", 0, INT64_MAX, "GET", "i8", 0]
    assert client("BITFIELD", "fields", "OVERFLOW", "SAT", *operations) == [0, -128, 127]


def test_a_field_that_ends_past_the_longest_string_changes_nothing(start_server):
    client = start_server("--proto-max-bulk-len", MIB).client()

    assert client("BITFIELD", "fields", "SET", "u8", 0, 1, "SET", "u8", 8 * MIB - 7, 1) == Error(
        "ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    for offset in 8 * MIB, f"#{MIB}", f"#{2 ** 61}":
        assert client("BITFIELD", "fields", "SET", "u8", 0, 1, "GET", "u8", offset) == Error(
            "ERR bit offset is not an integer or out of range")
    assert client("EXISTS", "fields") == 0
    assert client("BITFIELD", "fields", "SET", "u8", 8 * MIB - 8, 1) == [0]


def test_events_come_as_in_redis(server, oracle):
    script = """SETBIT a 7 0; SETBIT a 7 0; SETBIT a 7 1; BITFIELD a SET u8 0 2 INCRBY u8 8 1 GET u8 0;
        BITFIELD a SET u8 0 2; BITFIELD none GET u8 0; GETBIT none 0; BITOP OR b a none; BITOP NOT b b;
        BITOP AND b none; BITOP AND b none"""
    assert events_of(server, script) == events_of(oracle, script)
