"""Starting and stopping."""

import signal

import pytest

from support.resp import encode


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_cleanly_whatever_its_clients_are_doing(server, client, how):
    client.load([("SET", "big", "x" * 1_000_000), ("INCR", "c:1")])
    server.client().send(encode("GET", "big") * 30)
    server.client().send(encode("INCR", "c:1")[:-3])
    server.client().load([("MULTI",), ("INCR", "c:1")])

    server.stop(how)

    assert server.start().client()("GET", "c:1") == b"1"


def test_shutdown_keeps_the_writes_before_it_and_runs_none_after(server, client):
    client.send(encode("INCR", "c:1") + encode("SHUTDOWN") + encode("INCR", "c:1"))
    assert server.wait() == 0
    assert server.start().client()("GET", "c:1") == b"1"


def test_an_empty_server_can_be_restarted_again_and_again(server):
    for kill in [False, True, True, False]:
        assert server.restart(kill).client()("DBSIZE") == 0


def test_a_second_server_cannot_use_the_same_folder(server, client, new_server):
    assert client("INCR", "c:1") == 1
    second = new_server("--dir", server.dir)

    assert str(server.dir) in second.fail_to_start()
    assert client("INCR", "c:1") == 2

    server.kill()  # The lock goes with the process, however that ends.
    assert second.start().client()("INCR", "c:1") == 3


def test_a_port_in_use_is_named(server, new_server):
    output = new_server("--port", server.port).fail_to_start()
    assert str(server.port) in output
    assert "in use" in output


def test_a_folder_that_cannot_be_used_is_named(new_server, tmp_path):
    (tmp_path / "a-file").write_text("not a folder")
    assert "a-file" in new_server("--dir", tmp_path / "a-file").fail_to_start()


def test_other_files_in_the_folder_are_left_alone(new_server):
    server = new_server()
    strangers = [server.dir / name for name in ["notes.txt", "log-of-changes.txt", "server.log"]]
    for file in strangers:
        file.write_text("mine")
    assert server.start().client()("INCR", "c:1") == 1
    assert server.restart().client()("INCR", "c:1") == 2
    assert [file.read_text() for file in strangers] == ["mine"] * 3
