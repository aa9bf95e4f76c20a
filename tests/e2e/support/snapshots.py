"""Taking snapshots, and looking at a data folder."""

from .wait import wait_until


def field(client, name):
    return int(client.info()[name])


def text_values(count):
    """About 200 bytes each, in ordinary keys."""
    return {b"text %x." % number: b"%199d." % number for number in range(count)}


def wait_for_snapshot(client):
    """Returns INFO once none is running or scheduled."""
    def finished():
        info = client.info("persistence")
        return info["rdb_bgsave_in_progress"] == info["aof_rewrite_scheduled"] == "0" and info
    return wait_until(finished, "the snapshot ends")


def segments(server):
    return sorted(server.dir.glob("log-*.log"))


def snapshots(server):
    return sorted(server.dir.glob("snapshot-*.snap"))


def flip_bit(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 0x10
    file.write_bytes(data)
