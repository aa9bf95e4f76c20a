"""suanpan check: what it finds, and what --repair saves."""

import ctypes
import re
import struct

import pytest

from support.folders import SMALL_SEGMENTS, files, fill_segments, flip, position, segments, snapshots, strings

DAMAGED, TORN = 1, 3


@pytest.fixture
def small_folder(server, client):
    for command in [("SET", "a", 1), ("SAVE",), ("MSET", "b", 2, "c", 3)]:
        client(*command)
    server.stop()
    return server.dir


@pytest.fixture
def long_folder(start_server):
    server = start_server(*SMALL_SEGMENTS)
    fill_segments(server, 1)
    server.client()("SAVE")
    fill_segments(server, 3)
    server.client()("SET", "last", 1)
    server.stop()
    return server.dir


def test_a_sound_folder(operator, start_server):
    server = start_server("--table-threshold", 2, "--databases", 40)
    client = server.client()
    client.load(("HINCRBY", f"post:{id}", "likes", id) for id in range(300))
    client.load([("SAVE",), ("SELECT", 33), ("SET", "a", 1), ("SWAPDB", 0, 39), ("SAVE",), ("FLUSHDB",)])
    for options in [], ["--no-replay"]:
        said = operator.succeed("check", server.dir, *options)
        assert f"positions 0 to {position(client)}," in said and "2 snapshots and 1 log segment" in said


def test_a_flipped_bit_in_any_byte_is_found(operator, small_folder, pytestconfig):
    stride = 5 if pytestconfig.getoption("swap_engine") else 1
    [segment] = segments(small_folder)
    closing_frame = range(segment.stat().st_size - 5, segment.stat().st_size)
    for file in small_folder.iterdir():
        for offset in range(0, file.stat().st_size, stride):
            flip(file, offset, 1 << offset % 8)
            result = operator.run("check", small_folder)
            flip(file, offset, 1 << offset % 8)
            assert result.returncode == (TORN if file == segment and offset in closing_frame else DAMAGED)
            named = re.search(rf"{file.name} [\w ]+ at offset (\d+)", result.stdout)
            assert named and int(named[1]) <= offset, result.stdout
    operator.succeed("check", small_folder)


def test_a_torn_end_is_not_damage_unless_a_backup_promised_it(operator, small_folder):
    backup = operator.new_path()
    operator.succeed("backup", small_folder, backup)
    for folder, code, label in (small_folder, TORN, "Torn end"), (backup, DAMAGED, "Damage"):
        [segment] = segments(folder)
        segment.write_bytes(segment.read_bytes()[:-8])
        result = operator.run("check", folder)
        assert result.returncode == code and result.stdout.startswith(f"{label}: {segment.name}")
    assert operator.restored(small_folder) == {b"a": b"1"} and "torn" in operator.said


def append_batch(segment, records):
    """Adds a short frame with a valid checksum."""
    digest = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    digest.argtypes, digest.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint32
    data, mark = segment.read_bytes(), 2 * len(records) + 1
    [salt] = struct.unpack_from("<Q", data, 48)
    checksum = digest(records, len(records), salt + (len(data) << 17) + mark)
    segment.write_bytes(data + struct.pack("<BI", mark, checksum) + records)
    return len(data)


@pytest.mark.parametrize("records, phrase", [(b"\x01\x7fa", "malformed"), (b"\x02\x01a\x01\x00", "DEADLINE")],
                         ids=["key beyond the batch", "negative deadline"])
def test_wrong_records_under_a_right_checksum(operator, small_folder, records, phrase):
    [segment] = segments(small_folder)
    offset = append_batch(segment, records)
    result = operator.run("check", small_folder)
    assert result.returncode == DAMAGED and phrase in result.stdout
    assert f"{segment.name} cannot be loaded at offset {offset}" in result.stdout
    assert list(strings(operator.serve("check", small_folder, "--repair").client())) == [b"a", b"b", b"c"]


def test_missing_and_foreign_files(operator, long_folder, small_folder):
    for segment in segments(long_folder)[1:]:
        folder = operator.copy(long_folder)
        (folder / segment.name).unlink()
        result = operator.run("check", folder)
        assert result.returncode == DAMAGED and f"{segment.name} is missing" in result.stdout

    folder = operator.copy(long_folder)
    [foreign] = snapshots(small_folder)
    (folder / foreign.name).write_bytes(foreign.read_bytes())
    assert f"{foreign.name} belongs to another data set" in operator.run("check", folder).stdout

    folder = operator.copy(long_folder)
    for file in segments(folder)[0], *snapshots(folder):
        file.unlink()
    result = operator.run("check", folder, "--repair", operator.new_path())
    assert result.returncode == DAMAGED and "Nothing is restorable" in result.stdout


def test_repair_saves_all_before_the_damage(operator, long_folder):
    damaged = segments(long_folder)[-2]
    flip(damaged, 100)
    before = files(long_folder)
    result = operator.run("check", long_folder)
    assert result.returncode == DAMAGED and f"{damaged.name} is damaged at offset 64" in result.stdout

    server = operator.serve("check", long_folder, "--repair")
    cut = int(re.search(r"Lost: every change after position (\d+)", operator.said)[1])
    assert files(long_folder) == before
    flip(damaged, 100)
    assert strings(server.client()) == operator.restored(long_folder, "--until", cut)
    assert operator.log(long_folder, "--from", cut)[0].position == cut
    operator.succeed("check", server.dir)


def test_repair_loses_nothing_if_a_snapshot_covers_the_damage(operator, long_folder):
    expected = operator.restored(long_folder)
    flip(segments(long_folder)[0], 100)
    assert strings(operator.serve("check", long_folder, "--repair").client()) == expected
    assert "Lost: nothing" in operator.said


@pytest.mark.parametrize("length", [10, 100_000])
def test_repair_reaches_a_snapshot_behind_damage_in_its_own_segment(operator, server, client, length):
    ends = []
    for command in [("SET", "a", "x" * length), ("SET", "b", 2), ("SAVE",), ("SET", "c", 3), ("SET", "d", 4)]:
        client(*command)
        ends.append(segments(server.dir)[0].stat().st_size)
    everything = strings(client)
    server.stop()
    for damaged, kept, loss in [([0], "abcd", "nothing"), ([1], "abcd", "nothing"), ([0, 4], "abc", "every"),
                                ([0, 2], "", "every")]:
        folder = operator.copy(server.dir)
        for index in damaged:
            flip(segments(folder)[0], ends[index] - 1 if index else 80)
        repaired = operator.serve("check", folder, "--repair")
        assert f"Lost: {loss}" in operator.said
        assert strings(repaired.client()) == {key: everything[key] for key in map(str.encode, kept)}
        operator.succeed("check", repaired.dir)
