"""Settings: in a file, on the command line, and through CONFIG."""

import re
import subprocess

import pytest

from support.resp import Error, as_dict


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="suanpan.conf"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name
    return write


def test_the_defaults_are_safe(client):
    defaults = {"appendonly": "yes", "appendfsync": "everysec", "protected-mode": "yes", "databases": "16",
                "table-threshold": "1000", "log-segment-size": str(64 * 2 ** 20)}
    assert {name: client.config(name) for name in defaults} == defaults


def test_a_file_may_have_comments_blank_lines_any_case_and_no_last_newline(start_server, write_file):
    client = start_server(config_file=write_file(
        "# It's a comment, with an \"open quote\n\n   # So is this\n"
        "maxclients 50\n"
        "\t MaxClients \t 60  \n"
        "appendfsync ALWAYS\n"
        "databases 4")).client()
    assert [client.config(name) for name in ["maxclients", "appendfsync"]] == ["60", "always"]
    assert client.pipeline([("SELECT", 3), ("SELECT", 4)]) == ["OK", Error("ERR DB index is out of range")]


def test_a_file_saved_on_windows_is_read(start_server, write_file):
    client = start_server(config_file=write_file('\ufeffmaxclients 50\r\n\r\nappendfsync "no"\r\n')).client()
    assert (client.config("maxclients"), client.config("appendfsync")) == ("50", "no")


@pytest.mark.parametrize("written, meant", [
    ('"two words # and no comment"', "two words # and no comment"),
    (r'"tab\t\x41\"\\"', 'tab\tA"\\'),
    (r"'it\'s \n'", r"it's \n"),
    ("pass#word", "pass#word"),
    ("算盘", "算盘"),
])
def test_values_in_a_file_can_be_quoted(start_server, write_file, written, meant):
    client = start_server(config_file=write_file(f"requirepass {written}\n")).client()
    assert client("AUTH", meant) == "OK"


def test_a_value_on_the_command_line_is_taken_as_it_is(start_server):
    password = "a \"b\" 'c' \\n # d\nmaxclients 1"
    client = start_server("--requirepass", password).client()
    assert client("AUTH", password) == "OK"
    assert client.config("maxclients") != "1"


def test_the_command_line_overrides_the_file(start_server, write_file):
    file = write_file("maxclients 50\nappendfsync no\n")
    client = start_server("--maxclients", 70, config_file=file).client()
    assert (client.config("maxclients"), client.config("appendfsync")) == ("70", "no")


def test_an_included_file_takes_effect_where_it_is_named(start_server, write_file):
    inner = write_file("databases 3\n", "inner.conf")
    shared = write_file(f"maxclients 20\nappendfsync no\ninclude {inner}\n", "shared settings.conf")
    file = write_file(f'maxclients 10\ninclude "{shared}"\nappendfsync always\n')
    client = start_server(config_file=file).client()
    assert [client.config(name) for name in ["maxclients", "appendfsync", "databases"]] == [
        "20", "always", "3"]


def test_sizes_take_units(start_server, write_file):
    client = start_server(config_file=write_file("log-segment-size 2MB\n")).client()
    assert client.config("log-segment-size") == str(2 * 2 ** 20)
    for written, meant in {"3000000": 3 * 10 ** 6, "4000000b": 4 * 10 ** 6, "2000k": 2 * 10 ** 6,
                           "2000kb": 2000 * 2 ** 10, "5m": 5 * 10 ** 6, "5Mb": 5 * 2 ** 20,
                           "1g": 10 ** 9, "1GB": 2 ** 30}.items():
        assert client("CONFIG", "SET", "log-segment-size", written) == "OK"
        assert client.config("log-segment-size") == str(meant)


@pytest.mark.parametrize("line", [
    "no-such-setting 1", "maxclients", "maxclients 1 2", "maxclients many", "maxclients 0", "port 65536",
    "appendfsync sometimes", "protected-mode maybe", 'requirepass "left open', "databases 0",
    "table-threshold -1", "log-segment-size 1kb", "log-segment-size 12parsecs",
    "log-segment-size 99999999999999gb",
])
def test_a_bad_line_stops_the_start_and_is_named(new_server, write_file, line):
    file = write_file("# Line 1\n" + "\n" * 35 + line + "\nmaxclients 5\n")
    output = new_server(config_file=file).fail_to_start()
    assert re.search(r"(line |\.conf:)37\b", output)
    assert "suanpan.conf" in output


def test_a_bad_line_in_an_included_file_names_that_file(new_server, write_file):
    inner = write_file("\n" * 22 + "maxclients many\n", "inner.conf")
    output = new_server(config_file=write_file(f"include {inner}\n")).fail_to_start()
    assert "inner.conf" in output
    assert re.search(r"(line |\.conf:)23\b", output)


def test_a_missing_file_is_named(new_server, write_file, tmp_path):
    missing = tmp_path / "absent.conf"
    assert "absent.conf" in new_server(config_file=missing).fail_to_start()
    assert "absent.conf" in new_server(config_file=write_file(f"include {missing}\n")).fail_to_start()


def test_a_file_that_includes_itself_is_refused(new_server, write_file, tmp_path):
    file = write_file(f"include {tmp_path / 'suanpan.conf'}\n")
    assert "include" in new_server(config_file=file).fail_to_start()


@pytest.mark.parametrize("options", ["--no-such-setting 1", "--maxclients many", "--maxclients"])
def test_a_bad_option_stops_the_start_and_is_named(new_server, options):
    name, *values = options.split()
    assert name.lstrip("-") in new_server(name, *values).fail_to_start()


@pytest.mark.parametrize("option, expected", [("--version", r"\d+\.\d+"), ("--help", r"(?i)usage")])
def test_the_server_describes_itself_without_starting(build, tmp_path, option, expected):
    result = subprocess.run([build / "suanpan-server", option], cwd=tmp_path, capture_output=True, text=True,
                            timeout=30, check=True)
    assert re.search(expected, result.stdout)
    assert not list(tmp_path.iterdir())


def test_messages_go_to_the_logfile_which_grows_across_restarts(start_server, tmp_path):
    logfile = tmp_path / "messages.txt"
    server = start_server("--logfile", logfile)
    server.stop()
    first_run = logfile.read_text()
    assert first_run and not server.output

    server.start().stop()
    assert logfile.read_text().startswith(first_run) and logfile.read_text() != first_run


def test_config_get_takes_names_and_patterns(server, client):
    assert client("CONFIG", "GET", "PORT")[1] == b"%d" % server.port
    assert client.config("dir") == str(server.dir)
    assert client("CONFIG", "GET", "no-such-setting") == []
    assert server.client(protocol=3)("CONFIG", "GET", "appendf?ync", "data[b]ases", "databases") == {
        b"appendfsync": b"everysec", b"databases": b"16"}

    names = client("CONFIG", "GET", "*")[::2]
    assert len(names) == len(set(names))
    assert {b"port", b"bind", b"maxclients", b"requirepass", b"save", b"appendonly"} <= set(names)


def test_config_set_changes_several_settings_or_none(client):
    assert client("CONFIG", "SET", "maxclients", 77, "APPENDFSYNC", "always") == "OK"
    assert isinstance(client("CONFIG", "SET", "maxclients", 88, "appendfsync", "sometimes"), Error)
    assert as_dict(client("CONFIG", "GET", "maxclients", "appendfsync")) == {
        b"maxclients": b"77", b"appendfsync": b"always"}


@pytest.mark.parametrize("arguments", [
    "", "WHAT", "GET", "SET maxclients", "SET maxclients 5 appendfsync", "SET no-such-setting 1",
    "SET maxclients many", "SET appendfsync sometimes", "SET protected-mode maybe", "SET databases 4",
    "SET maxclients 5 maxclients 6",
])
def test_config_errors_are_those_of_redis(client, oracle, arguments):
    command = ["CONFIG", *arguments.split()]
    assert client(*command) == oracle.client()(*command)


def test_encoding_knobs_are_kept_and_said_to_have_no_effect(start_server, write_file):
    server = start_server(config_file=write_file("hash-max-ziplist-entries 7\nmaxclients 50\n"))
    client = server.client()
    assert client.config("hash-max-listpack-entries") == client.config("hash-max-ziplist-entries") == "7"
    assert client("CONFIG", "SET", "timeout", 0, "set-max-intset-entries", 2048) == "OK"
    assert client.config("set-max-intset-entries") == "2048"
    assert client("CONFIG", "SET", "list-compress-depth", -1).code == "ERR"
    named = [line.split(": ")[-1] for line in server.output.splitlines() if "no effect" in line]
    assert named == ["hash-max-ziplist-entries", "set-max-intset-entries"]


def test_encoding_knobs_have_the_defaults_of_redis(client, oracle):
    patterns = ["*-max-listpack-*", "*-max-ziplist-*", "*intset*", "list-compress-*", "hll-*", "stream-node*"]
    ours, theirs = (as_dict(each("CONFIG", "GET", *patterns)) for each in [client, oracle.client()])
    assert len(theirs) >= 15
    assert theirs.items() <= ours.items()


@pytest.mark.parametrize("classes", ["", "KA", "Eg$x", "mEKdtexzhsl$g", "Km", "q"])
def test_event_classes_are_read_and_shown_as_by_redis(client, oracle, classes):
    commands = [("CONFIG", "SET", "notify-keyspace-events", classes), ("CONFIG", "GET", "notify-key*")]
    assert client.pipeline(commands) == oracle.client().pipeline(commands)
