"""suanpan log: its lines and its filters."""

import datetime

from support.folders import SMALL_SEGMENTS, fill_segments, flip, pass_a_moment, position, segments
from support.wait import now_ms


def test_a_line_for_each_record(operator, server, client):
    start = now_ms(client)
    client.load([("SET", b'a "b"\n\x1b\xff', "one two"), ("SELECT", 3),
                 ("MSET", "x", "p", "y", "q", "z", "r"), ("HSET", "h", "f", "v"), ("FLUSHDB",)])
    lines = operator.log(server.dir)
    assert [line[2:] for line in lines] == [
        ("db0", "-", "STRING", r'"a \"b\"\n\x1b\xff" 0 "one two"'),
        ("db3", "[", "STRING", '"x" 0 "p"'),
        ("db3", "|", "STRING", '"y" 0 "q"'),
        ("db3", "]", "STRING", '"z" 0 "r"'),
        ("db3", "-", "HASH_SET", '"h" "f" "v"'),
        ("db3", "-", "FLUSHDB", ""),
    ]
    assert lines[0].position == 0
    assert start <= round(datetime.datetime.fromisoformat(lines[0].time).timestamp() * 1000) <= now_ms(client)


def test_long_values_are_cut_unless_asked_for(operator, server, client):
    client.load([("SET", "text", "x" * 1000), ("HSET", "h", *(f"f{number}" for number in range(40)))])
    text, fields = operator.log(server.dir, "--kind", "string,hash_set")
    assert text.rest == f'"text" 0 "{"x" * 64}"...(1000 bytes)'
    assert fields.rest.endswith('"f15" ...(40 items)')
    text, fields = operator.log(server.dir, "--kind", "string,hash_set", "--full")
    assert text.rest == f'"text" 0 "{"x" * 1000}"' and fields.rest.endswith('"f39"')


def test_filters_across_segments(operator, start_server):
    server = start_server(*SMALL_SEGMENTS)
    client, marks = server.client(), []
    for number in range(4):
        marks.append((position(client), f"@{pass_a_moment(client)}"))
        client.load([("SELECT", number % 2), ("SET", f"k{number}", "v"), ("DEL", f"k{number}")])
        fill_segments(server, 1)

    def listed(*options):
        lines = operator.log(server.dir, "--key", "k?", *options)
        return " ".join(line.kind[0] + line.rest[2] for line in lines)

    assert listed() == "S0 D0 S1 D1 S2 D2 S3 D3"
    assert listed("--db", 1) == "S1 D1 S3 D3"
    assert listed("--kind", "DELETE", "--tail", 3) == "D1 D2 D3"
    assert listed("--tail", 100) == listed() and listed("--tail", 0) == ""
    for form in 0, 1:
        span = ["--from", marks[1][form], "--until", marks[3][form]]
        assert listed(*span) == "S1 D1 S2 D2"
        assert listed(*span, "--tail", 3) == "D1 S2 D2"


def test_it_reads_on_past_damage_and_says_so(operator, start_server):
    server = start_server(*SMALL_SEGMENTS)
    fill_segments(server, 1)
    server.client()("SET", "last", "v")
    flip(segments(server.dir)[0], 100)
    result = operator.run("log", server.dir)
    assert result.returncode == 1 and '"last"' in result.stdout and "damaged at offset 64" in result.stderr


def test_bad_filters(operator):
    for options, phrase in [(["--kind", "set"], "FLUSHALL"), (["--db", "x"], "--db"),
                            (["--tail", "-1"], "--tail"), (["--from", "noon"], "--from"),
                            (["-p", 1], "does not connect")]:
        result = operator.run("log", "folder", *options)
        assert result.returncode == 2 and phrase in result.stderr
