"""Clients whose commands have to wait."""

from .resp import encode
from .wait import wait_until


def blocked_count(client):
    return int(client.info("clients")["blocked_clients"])


def block(server, *command, protocol=2):
    """A new client that has sent the command, and is blocked in it."""
    with server.client() as observer:
        before = blocked_count(observer)
        waiter = server.client(protocol)
        waiter.send(encode(*command))
        wait_until(lambda: blocked_count(observer) > before, f"{command[0]} blocks")
    return waiter


def client_fields(client, *filters):
    """CLIENT LIST as a dict for each client."""
    lines = client("CLIENT", "LIST", *filters).decode().splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]
