"""A real file system that fills up: a small tmpfs, in a mount namespace of the test's own."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from support.cold import ALL_COLD, cold, wait_until_cold
from support.replication import noise, point, wait_in_step
from support.resp import Error
from support.snapshots import wait_for_snapshot
from support.tables import assert_holds, counters, steady_ids, write_all
from support.wait import wait_until
from test_disk_faults import is_refusal, wait_until_writable, write_until_refused


class Disk:
    def __init__(self, holder, folder):
        self.launcher = ["nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"]
        self.folder = Path(f"/proc/{holder.pid}/root{folder}")

    @contextlib.contextmanager
    def filled(self, but_bytes=0):
        """As by another program."""
        with (self.folder / "ballast").open("wb", buffering=0) as ballast:
            with pytest.raises(OSError, match="No space left"):
                while True:
                    ballast.write(bytes(2 ** 18))
            ballast.truncate(ballast.tell() - but_bytes)
        yield
        (self.folder / "ballast").unlink()


@pytest.fixture
def mount():
    """mount(server, folder) puts a disk of 24 MB at the folder, for a server that has not been started."""
    with contextlib.ExitStack() as holders:
        def make(server, folder):
            holder = holders.enter_context(subprocess.Popen(
                ["unshare", "--map-root-user", "--mount", "sh", "-c",
                 'mount -t tmpfs -o size=24m none "$0" && echo && cat', folder],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            if not holder.stdout.readline():
                pytest.skip("this machine allows no mounts")
            disk = Disk(holder, folder)
            server.launcher = disk.launcher
            return disk
        yield make


def test_under_the_log_and_snapshots(new_server, mount):
    server = new_server("--log-segment-size", "1mb")
    disk = mount(server, server.dir)
    client = server.start().client()
    values = {key: value for _, key, value in noise("old", 2000)}
    write_all(client, values)
    with disk.filled():
        values |= write_until_refused(client, "No space left")
        assert isinstance(client("SAVE"), Error)
        assert "No space left" in wait_for_snapshot(client)["snapshot_last_error"]
        assert not any(disk.folder.glob("snapshot-*"))
        for kill in [True, False]:
            client = server.restart(kill).client()
            assert is_refusal(client("SET", "more", bytes(2 ** 20)), "No space left")
            assert_holds(client, values)
    wait_until_writable(client)
    assert client("SAVE") == "OK"
    assert_holds(server.restart(kill=True).client(), values)


def test_less_retention_frees_a_disk_that_the_log_has_filled(new_server, mount):
    server = new_server("--log-segment-size", "1mb")
    mount(server, server.dir)
    client = server.start().client()
    values = {key: value for _, key, value in noise("old", 10, size=100_000)}
    for _ in range(8):
        write_all(client, values)
        assert client("SAVE") == "OK"
    values |= write_until_refused(client, "No space left")
    assert client("CONFIG", "SET", "log-retention-size", 0) == "OK"
    wait_until_writable(client)
    assert_holds(server.restart(kill=True).client(), values)


def test_under_cold_files(new_server, mount, tmp_path):
    (tmp_path / "ssd").mkdir()
    server = new_server("--cold-dir", tmp_path / "ssd", *ALL_COLD)
    disk = mount(server, tmp_path / "ssd")
    client = server.start().client()
    values = counters("likes:*", steady_ids(20_000))
    write_all(client, values)
    wait_until(lambda: cold(client, "rows") > 10_000, "rows are cold")
    with disk.filled(but_bytes=5000):
        values = {key: value + b"1" for key, value in values.items() if value != b"0"}
        write_all(client, values)
        wait_until(lambda: client.info("cold")["cold_last_write_status"] == "err", "spilling fails")
        assert client("SAVE") == "OK"
        client = server.restart(kill=True).client()
        assert_holds(client, values)
    wait_until_cold(client)
    assert_holds(client, values)


@pytest.mark.parametrize("has_a_copy", [False, True])
def test_under_a_replica(server, client, new_server, mount, has_a_copy):
    replica = new_server()
    disk = mount(replica, replica.dir)
    client.load([*noise("old", 2000), ("SAVE",)])
    replica.start()
    if has_a_copy:
        point(replica, server)
        wait_in_step(replica, server)
    with disk.filled(but_bytes=100_000):
        point(replica, server)
        client.load(noise("new", 6000))
        wait_until(lambda: "No space left" in replica.output, "the replica says why it stands still")
        assert replica.client()("DBSIZE") < 8000
    wait_in_step(replica, server)
    assert_holds(replica.restart(kill=True).client(), {key: value for _, key, value in noise("new", 6000)})
