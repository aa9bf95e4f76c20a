"""Snapshots so slow that much happens between the definitions of the tables and their rows."""

from support.wait import wait_until


def finish_and_restart(server, client):
    wait_until(lambda: client.info()["rdb_saves"] == "1", "the snapshot is saved")
    return server.restart(kill=True).client()


def test_a_field_that_comes_and_goes_before_its_row_is_copied(start_server):
    server = start_server("--snapshot-rate", 1)
    client = server.client()
    client.load([("TABLE", "CREATE", "post:*", "HASH", "like"), ("HSET", "post:1", "like", 5), ("BGSAVE",)])
    wait_until(lambda: client.info()["snapshot_target_rate"] == "1", "the walk has begun")

    client.load([("HSET", "post:1", "view", 1), ("HDEL", "post:1", "view")])
    client("CONFIG", "SET", "snapshot-rate", 0)

    assert finish_and_restart(server, client)("HGETALL", "post:1") == [b"like", b"5"]


def test_definitions_that_fill_the_first_write_by_themselves(start_server):
    server = start_server("--snapshot-rate", "50kb")
    client = server.client()
    client.load(("TABLE", "CREATE", f"{'x' * length}:*") for length in range(1, 50))

    client.load([("SET", "x:1", 7), ("BGSAVE",)])

    assert finish_and_restart(server, client)("GET", "x:1") == b"7"
