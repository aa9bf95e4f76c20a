"""A primary and its replica, linked by TLS. The elder is never killed, so that a leak in it adds up."""

import shutil
import ssl

from support.resp import Client, Error
from support.wait import wait_until


class Node:
    def __init__(self, server, tls_port, metrics_port, certificates):
        self.server = server
        self.address = server.address
        self.secure_address = (server.host, tls_port)
        self.metrics_url = f"http://{server.host}:{metrics_port}/metrics"
        server.options += ["--tls-port", tls_port, "--metrics-port", metrics_port]
        self._options = server.options
        self._context = ssl.create_default_context(cafile=certificates.ca.cert)
        self._context.load_cert_chain(certificates.two.cert, certificates.two.key)

    def connect(self, database=0, secure=False):
        def wrap(plain):
            return self._context.wrap_socket(plain, server_hostname="localhost")
        client = Client(self.secure_address, wrap) if secure else Client(self.address)
        assert client("SELECT", database) == "OK"
        return client

    def ask(self, *command):
        with self.connect() as client:
            reply = client(*command)
        assert not isinstance(reply, Error), f"{command} gave {reply}"
        return reply

    def info(self):
        with Client(self.address) as client:
            return client.info()

    def start(self, primary=None):
        self.server.options = [*self._options, *(["--replicaof", *primary.secure_address] if primary else [])]
        self.server.start()

    def wipe(self):
        shutil.rmtree(self.server.dir)
        self.server.dir.mkdir()


class Pair:
    def __init__(self, elder, younger):
        self.nodes = self.elder, self.younger = self.primary, self.replica = elder, younger
        elder.start()
        younger.start(elder)

    def wait_in_step(self):
        goal = int(self.primary.info()["master_repl_offset"])

        def in_step():
            info = self.replica.info()
            return (info.get("master_link_status") == "up" and info["loading"] == "0"
                    and int(info["master_repl_offset"]) >= goal)
        wait_until(in_step, "the replica has its primary's log")

    def fail_over(self):
        self.wait_in_step()
        wait_until(lambda: "state=online" in self.primary.info().get("slave0", ""), "the replica is listed")
        self.primary.ask("FAILOVER")
        wait_until(lambda: self.primary.info().get("master_link_status") == "up", "they have changed places")
        self.primary, self.replica = self.replica, self.primary

    def promote(self):
        self.replica.ask("REPLICAOF", "NO", "ONE")
        self.primary, self.replica = self.replica, self.primary

    def revive(self, node):
        node.start(None if node is self.primary else self.primary)
