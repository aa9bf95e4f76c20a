"""status, verify, upgrade, backup and cron on a whole cluster."""

import contextlib
import re
import signal
import subprocess

import pytest

from support.replication import info, noise, wait_in_step
from support.wait import wait_until


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("--engine-swap-every", 0).form(a=2, b=1)
    with contextlib.closing(cluster.client()) as router:
        router.load(noise("key", 100))
    return cluster


def test_status_verify_and_upgrade_find_the_nodes(cluster, run_tool):
    primary, replica, other = cluster.primary("a"), cluster.replica("a"), cluster.primary("b")
    names = [f"{shard}/{node.host}:{node.port}" for shard, node in zip("aab", (primary, replica, other))]
    result = run_tool("status", *cluster.flags, "--timeout", 60)
    assert result.returncode == 0
    assert [line.split()[:2] for line in result.stdout.splitlines()[1:]] == [
        list(pair) for pair in zip(names, ("primary", "replica", "primary"))]

    result = run_tool("verify", *cluster.flags)
    assert result.returncode == 0, result.stderr
    assert f"Compared: {cluster.sizes()['a']} keys" in result.stderr and "PEXPIRETIME" not in result.stderr
    assert f"{names[2]} has no replica" in result.stderr
    assert "not both" in run_tool("verify", *cluster.flags, primary.port).stderr

    result = run_tool("upgrade", "", *cluster.flags, "--wait", 0)
    assert re.findall(r"^\S+", result.stdout, re.M) == [names[1], names[0], names[2]], result.stderr
    assert {info(node)["engine_swaps"] for node in (primary, replica, other)} == {"1"}

    key = next(primary.client().scan())
    primary.client().load([("CRON", "ADD", "job", "@yearly", "STRLEN", key)])
    wait_in_step(replica, primary)
    assert replica.client()("CRON", "RUN", "job") == b"1000"

    other.stop()
    result = run_tool("status", *cluster.flags, "--timeout", 60)
    assert result.returncode == 1 and re.search(f"{names[2]} +DOWN", result.stdout)
    assert run_tool("upgrade", "", *cluster.flags).returncode == 1 and info(replica)["engine_swaps"] == "1"


def test_a_backup_has_each_shard_and_fails_if_slots_move(cluster, run_tool, new_server, build, tmp_path):
    backup = tmp_path / "backup"
    assert run_tool("backup", *cluster.flags, backup, "--shard", "b").returncode == 0
    assert [path.name for path in backup.iterdir()] == ["b"]
    result = run_tool("backup", *cluster.flags, backup)
    assert result.returncode == 0, result.stderr
    for shard, size in cluster.sizes().items():
        restored = new_server()
        assert run_tool("restore", backup / shard, restored.dir).returncode == 0
        assert restored.start().client()("DBSIZE") == size

    slow = tmp_path / "slow"
    command = [build / "suanpan", "backup", *cluster.flags, slow, "--rate", "50kb"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until((slow / "a").exists, "the backup has begun")
        process.send_signal(signal.SIGSTOP)
        try:
            cluster.add("c")
            cluster.succeed("rebalance")
        finally:
            process.send_signal(signal.SIGCONT)
        assert "slots moved" in process.stderr.read() and process.wait() == 1
