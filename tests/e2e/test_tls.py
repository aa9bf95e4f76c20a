"""TLS for clients, replicas and the tool."""

import os
import socket
import ssl
import subprocess
import types

import pytest

from support.cluster import slot_of
from support.resp import Client, Error, encode
from support.sentinel import NAME
from support.server import reserve_port
from support.wait import wait_until


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two authorities, `ca` and `stranger`. The first has signed `one`, `two` and `locked`, for localhost."""
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, *options):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt", *options],
                       cwd=folder, check=True, capture_output=True)
        return types.SimpleNamespace(cert=folder / f"{name}.crt", key=folder / f"{name}.key")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost"]
    return types.SimpleNamespace(
        ca=make("ca", "-noenc"), stranger=make("stranger", "-noenc"), one=make("one", "-noenc", *signed),
        two=make("two", "-noenc", *signed), locked=make("locked", "-passout", "pass:sesame", *signed))


def tls_options(files):
    return ["--tls-cert-file", files.one.cert, "--tls-key-file", files.one.key, "--tls-ca-cert-file",
            files.ca.cert]


@pytest.fixture
def free_port():
    reservations = []
    yield lambda: reservations.append(reserve_port()) or reservations[-1].getsockname()[1]
    for reservation in reservations:
        reservation.close()


@pytest.fixture
def start_secure(new_server, files, free_port):
    """A server that has a `tls_port` beside its plain one."""
    def start(*options, **keywords):
        port = free_port()
        server = new_server("--tls-port", port, *tls_options(files), *options, **keywords)
        server.tls_port = port
        return server.start()
    return start


@pytest.fixture
def connect(files):
    """connect(port, identity) is a Client over TLS, which has been answered once."""
    clients = []

    def open_client(port, identity=files.two, newest=ssl.TLSVersion.TLSv1_3, like=None):
        context = like.socket.context if like else ssl.create_default_context(cafile=files.ca.cert)
        context.maximum_version = newest
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        clients.append(Client(("127.0.0.1", port), lambda plain: context.wrap_socket(
            plain, server_hostname="localhost", session=like and like.socket.session)))
        assert clients[-1]("PING") == "PONG"
        return clients[-1]
    yield open_client
    for client in clients:
        client.close()


def server_name(client):
    return client.socket.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_requests_and_replies_of_any_size_get_through(start_secure, connect, scaled, newest):
    server = start_secure()
    client = connect(server.tls_port, newest=newest)
    for size in [0, 1, 16383, 16384, 16385, 65536, 3_000_000]:
        value = os.urandom(size)
        assert client.pipeline([("SET", "v", value), ("GET", "v")]) == ["OK", value]
    # More than the socket holds, while the client reads nothing.
    client.send(encode("GET", "v") * 6)
    assert server.client()("PING") == "PONG"
    assert [client.read() == value for _ in range(6)] == [True] * 6
    assert client.pipeline([("INCR", "n")] * scaled(20000)) == list(range(1, scaled(20000) + 1))
    for byte in encode("ECHO", "a record for each byte"):
        client.send(bytes([byte]))
    assert client.read() == b"a record for each byte"
    assert connect(server.tls_port, newest=newest, like=client).socket.session_reused


def test_what_a_client_sent_before_it_left_is_run(start_secure, connect):
    server = start_secure()
    plain = server.client()
    for count, says_goodbye in enumerate([True, False], 1):
        client = connect(server.tls_port)
        client.send(b"CLIENT REPLY OFF\r\nINCR n\r\n")
        if says_goodbye:
            client.socket.unwrap()
        else:
            client.send(b"BLPOP never 0\r\n")
        client.close()
        wait_until(lambda: plain("GET", "n") == b"%d" % count, "the command has run")
        wait_until(lambda: plain.info()["connected_clients"] == "1", "the connection is closed")


def test_a_client_needs_a_certificate_of_the_authority(start_secure, connect, files):
    server = start_secure()
    for rule, admitted in [("yes", []), ("optional", [None]), ("no", [None, files.stranger])]:
        assert server.client()("CONFIG", "SET", "tls-auth-clients", rule) == "OK"
        for identity in [None, files.stranger]:
            if identity in admitted:
                connect(server.tls_port, identity)
            else:
                with pytest.raises(OSError):
                    connect(server.tls_port, identity)
    assert "did not return a certificate" in server.output


def test_bad_and_silent_peers_harm_nobody(start_secure, connect):
    server = start_secure("--maxclients", 3)
    silent = [socket.create_connection((server.host, server.tls_port)) for _ in range(20)]
    with Client((server.host, server.tls_port)) as plain, pytest.raises(ConnectionError):
        plain("PING")
    client, broken = connect(server.tls_port), connect(server.tls_port)
    os.write(broken.socket.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
    wait_until(lambda: client.info()["connected_clients"] == "1", "the broken connection is closed")
    assert int(client.info()["tls_handshakes_in_progress"]) <= 7
    assert server.output.count("handshake") <= 5
    server.stop()
    for each in silent:
        each.close()


def test_settings_change_live_or_not_at_all(start_secure, connect, files, free_port):
    server = start_secure()
    old = connect(server.tls_port)
    for bad, complaint in [(("tls-cert-file", files.two.cert), "key values mismatch"),
                           (("tls-key-file", "absent.key"), "No such file"),
                           (("tls-protocols", "SSLv3"), "TLSv1.3"), (("tls-ciphers", "NONE"), "ciphers"),
                           (("tls-ca-cert-file", ""), "tls-auth-clients"),
                           (("tls-dh-params-file", files.ca.cert), "DH"),
                           (("tls-port", server.port), "in use"),
                           (("tls-cert-file", files.locked.cert, "tls-key-file", files.locked.key),
                            "locked.key")]:
        reply = old("CONFIG", "SET", *bad)
        assert isinstance(reply, Error) and complaint in str(reply)
    assert (server_name(connect(server.tls_port)), old.config("tls-cert-file")) == (
        "one", str(files.one.cert))

    port = free_port()
    assert old("CONFIG", "SET", "tls-cert-file", files.locked.cert, "tls-key-file", files.locked.key,
               "tls-key-file-pass", "sesame", "tls-protocols", "TLSv1.3", "tls-port", port) == "OK"
    assert server_name(connect(port)) == "locked"
    with pytest.raises(ConnectionRefusedError):
        connect(server.tls_port)
    with pytest.raises(ssl.SSLError):
        connect(port, newest=ssl.TLSVersion.TLSv1_2)
    assert old("CONFIG", "SET", "tls-port", 0) == "OK"
    assert "sesame" not in server.output + str(old("CONFIG", "GET", "tls-*"))


def test_a_renewed_certificate_is_read_by_setting_its_name_again(start_secure, connect, files, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text(files.one.cert.read_text() + files.one.key.read_text())
    server = start_secure("--tls-cert-file", both, "--tls-key-file", both)
    both.write_text(files.two.cert.read_text() + files.two.key.read_text())
    client = connect(server.tls_port)
    assert client("CONFIG", "SET", "tls-cert-file", both) == "OK"
    renewed = connect(server.tls_port)
    assert (server_name(client), server_name(renewed)) == ("one", "two")
    expiry = ssl.cert_time_to_seconds(renewed.socket.getpeercert()["notAfter"])
    assert int(client.info()["tls_certificate_expiry"]) == expiry


def test_a_start_with_bad_settings_is_refused(new_server, free_port):
    assert "certificate file" in new_server("--tls-port", free_port()).fail_to_start()
    assert "tls-ca-cert-file" in new_server("--tls-replication", "yes").fail_to_start()


def test_replicas_copy_follow_and_fail_over_by_tls(start_secure, files):
    old = start_secure("--tls-replication", "yes")
    writer = old.client()
    writer.load([("SET", "big", os.urandom(2_000_000)), ("SAVE",)])
    heir = start_secure("--tls-replication", "yes", "--tls-ca-cert-file", files.stranger.cert,
                        "--replicaof", old.host, old.tls_port)
    wait_until(lambda: "TLS has failed: self-signed certificate" in heir.output, "the primary is distrusted")
    assert heir.client()("CONFIG", "SET", "tls-ca-cert-file", files.ca.cert) == "OK"
    assert writer.pipeline([("INCR", "n"), ("WAIT", 1, 0), ("FAILOVER",)]) == [1, 1, "OK"]
    wait_until(lambda: writer.info().get("master_link_status") == "up", "they have changed places")
    assert writer.info()["master_port"] == str(heir.tls_port)
    assert heir.client().pipeline([("INCR", "n"), ("WAIT", 1, 0), ("GET", "big")]) == [
        2, 1, writer("GET", "big")]


def test_sentinel_fails_over_by_tls(start_secure, start_sentinels, files):
    old = start_secure("--tls-replication", "yes")
    heir = start_secure("--tls-replication", "yes", "--replicaof", old.host, old.tls_port)
    words = [str(word).removeprefix("--") for word in tls_options(files)]
    sentinels = start_sentinels(types.SimpleNamespace(host=old.host, port=old.tls_port),
                                "tls-replication yes", *map(" ".join, zip(words[::2], words[1::2])))
    sentinels.wait_for_replicas(1)
    assert sentinels("SENTINEL", "FAILOVER", NAME) == "OK"
    sentinels.wait_for_primary(types.SimpleNamespace(port=heir.tls_port))
    assert heir.client()("INCR", "n") == 1


def test_a_cluster_with_passwords_forms_moves_slots_and_publishes_by_tls(new_cluster, free_port, files,
                                                                         connect):
    cluster = new_cluster(*tls_options(files), "--tls-replication", "yes", "--admin-password", "sesame",
                          "--masterauth", "sesame")
    cluster.flags += ["--tls", "--cacert", files.ca.cert, "--cert", files.two.cert, "--key", files.two.key]
    ports = [free_port() for _ in range(3)]
    first = cluster.add("a", "--tls-port", ports[0]).client()
    cluster.succeed("rebalance", "-a", "sesame")
    first.load(("INCRBY", f"views:{number}", number) for number in range(300))
    cluster.add("b", "--tls-port", ports[1])
    cluster.add("b", "--tls-port", ports[2])
    cluster.succeed("rebalance", "-a", "sesame")

    clients = [connect(port) for port in ports]
    assert clients[0]("HELLO", 3)[b"mode"] == b"cluster"
    wait_until(lambda: sum(client("DBSIZE") for client in clients[:2]) == 300, "the keys are shared out")
    assert clients[0]("GET", "views:2") == Error(f"MOVED {slot_of('views:2')} 127.0.0.1:{ports[1]}")
    assert clients[1]("GET", "views:2") == b"2"
    for client in clients[1:]:
        client("SUBSCRIBE", "news")
    for text in [b"first", os.urandom(100_000)]:
        clients[0]("PUBLISH", "news", text)
        assert [client.read()[2] == text for client in clients[1:]] == [True, True]


def test_the_tool_and_redis_cli_take_the_same_options(start_secure, run_tool, files, tmp_path, monkeypatch):
    server = start_secure()
    identity = ["--cert", files.two.cert, "--key", files.two.key]
    options = ["-p", server.tls_port, "--tls", "--cacert", files.ca.cert, *identity]
    rows = "".join(f"{n},{n * n}\n" for n in range(1, 20001))
    (tmp_path / "rows.csv").write_text("id,value\n" + rows)
    assert run_tool("import", *options, "--into", "c:*", tmp_path / "rows.csv").returncode == 0
    assert subprocess.run(["redis-cli", *map(str, options), "HGET", "c:20000", "value"], capture_output=True,
                          text=True).stdout == "400000000\n"
    assert run_tool("export", *options, "--rdb", tmp_path / "all.rdb").returncode == 0
    assert (tmp_path / "all.rdb").read_bytes().startswith(b"REDIS")
    assert "20000" in run_tool("query", *options, "c:*", "COUNT").stdout

    def complaint(*options):
        result = run_tool("status", *identity, *options)
        return result.stdout + result.stderr if result.returncode else ""
    assert "need --tls" in complaint("-p", server.port)
    assert "self-signed" in complaint("-p", server.tls_port, "--tls")
    assert complaint("-p", server.tls_port, "--tls", "--insecure") == ""
    monkeypatch.setenv("SSL_CERT_FILE", str(files.ca.cert))
    assert "mismatch" in complaint("-u", f"rediss://127.0.0.1:{server.tls_port}")
    assert complaint("-u", f"rediss://127.0.0.1:{server.tls_port}", "--sni", "localhost") == ""
