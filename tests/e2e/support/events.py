"""Keyspace notifications."""


def events_of(server, script):
    """Runs commands that are parted by semicolons, and returns the [event, key] of each notification."""
    client, listener = server.client(), server.client()
    client("CONFIG", "SET", "notify-keyspace-events", "EAnm")
    listener("PSUBSCRIBE", "*")
    client.load([*map(str.split, script.split(";")), ("PUBLISH", "end", "")])
    return list(iter(lambda: listener.read()[2:], [b"end", b""]))
