"""LATENCY, /metrics, the alert rules, Debian's exporter, and suanpan status."""

import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from support.replication import follow, wait_for_reason
from support.resp import as_dict
from support.server import HOST, reserve_port
from support.wait import PATIENCE_SECONDS, wait_until


@pytest.fixture
def new_port():
    reservations = []

    def reserve():
        reservations.append(reserve_port())
        return reservations[-1].getsockname()[1]
    yield reserve
    for reservation in reservations:
        reservation.close()


def fetch(port, path="/metrics"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{HOST}:{port}{path}", timeout=PATIENCE_SECONDS) as response:
        return response.read().decode()


def samples(text):
    pairs = [line.rsplit(" ", 1) for line in text.split("\n") if line and line[0] != "#"]
    assert len(dict(pairs)) == len(pairs), "a sample is repeated"
    return {name: float(value) for name, value in pairs}


def test_latency_spikes(client):
    client("DEBUG", "SLEEP", 0.01)
    assert client("LATENCY", "LATEST") == [] and b"set latency-monitor" in client("LATENCY", "DOCTOR")
    client.load([("CONFIG", "SET", "latency-monitor-threshold", 20), ("DEBUG", "SLEEP", 0.03)])
    (_, when, last, worst), = [entry for entry in client("LATENCY", "LATEST") if entry[0] == b"command"]
    assert worst >= 30 and [when, last] in client("LATENCY", "HISTORY", "command")
    assert b"#" * 50 in client("LATENCY", "GRAPH", "command") and b"SLOWLOG" in client("LATENCY", "DOCTOR")
    client("CONFIG", "SET", "latency-monitor-threshold", 0)
    assert client("LATENCY", "RESET", "command", "nothing") == 1
    assert client("LATENCY", "HISTORY", "command") == []
    assert "No samples" in client("LATENCY", "GRAPH", "command").text


def test_latency_histograms(client):
    client.load([("INCR", "n")] * 500 + [("DEBUG", "SLEEP", 0)] * 9 + [("DEBUG", "SLEEP", 0.02)])
    histograms = as_dict(client("LATENCY", "HISTOGRAM", "INCR", "debug", "get", "nothing"))
    assert set(histograms) == {b"incr", b"debug|sleep"}
    incr = as_dict(histograms[b"incr"])
    assert incr[b"calls"] == incr[b"histogram_usec"][-1] == 500
    assert as_dict(histograms[b"debug|sleep"])[b"histogram_usec"][-2] >= 32768

    assert client("CONFIG", "SET", "latency-tracking-info-percentiles", "0 100") == "OK"
    line = client.info("latencystats")["latency_percentiles_usec_debug|sleep"]
    least, most = map(float, re.fullmatch(r"p0=([\d.]+),p100=([\d.]+)", line).groups())
    assert least < 20_000 <= most
    for wrong in "101", "-1", "5x", "nan", "1 " * 17:
        assert "from 0 to 100" in client("CONFIG", "SET", "latency-tracking-info-percentiles", wrong).text
    client.load([("CONFIG", "RESETSTAT"), ("CONFIG", "SET", "latency-tracking", "no"), ("INCR", "n")])
    assert client("LATENCY", "HISTOGRAM", "incr") == []


def test_metrics_follow_info_and_hold_all_that_the_alerts_use(start_server, new_port, pytestconfig):
    ports = new_port(), new_port()
    primary = start_server("--metrics-port", ports[0])
    client = primary.client()
    client.load([("TABLE", "CREATE", pattern) for pattern in ("赞:*", b'a"\\\n\xff\xed\xa0\x80:*')])
    client.pipeline([("INCR", "赞:1"), ("INCR", "赞:2"), ("NOTHING",)])
    follow(start_server("--metrics-port", ports[1]), primary)

    text = fetch(ports[0])
    found = samples(text)
    assert found['suanpan_per_table_rows{db="0",table="赞:*"}'] == found['suanpan_db_keys{db="0"}'] == 2
    assert r'suanpan_per_table_rows{db="0",table="a\"\\x5c\\x0a\\xff\\xed\\xa0\\x80:*"}' in found
    assert found['suanpan_command_calls{command="incr"}'] == 2
    assert found['suanpan_command_latency_usec{command="incr",percentile="99.9"}'] > 0
    assert found['suanpan_error_count{code="ERR"}'] == found['suanpan_replica_state{replica="0"}'] == 1
    assert found['suanpan_replica_offset{replica="0"}'] == found["suanpan_log_position"]
    assert re.search('suanpan_info{.*engine_build="[0-9a-f]{16}".*role="master"} 1', text)
    # Status 3 is for matters of style, such as Redis's names of fields. A text that does not parse gives 1.
    check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert check.returncode in (0, 3), check.stderr

    rules = pytestconfig.rootpath / "packaging" / "alerts.yml"
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", rules], check=True, capture_output=True)
    names = {name.split("{")[0] for name in {**found, **samples(fetch(ports[1]))}}
    assert set(re.findall(r"suanpan_\w+", rules.read_text())) - names == set()


def test_the_metrics_port_outlasts_bad_requests(start_server, new_server, new_port):
    port = new_port()
    start_server("--metrics-port", port)
    idle = [socket.create_connection((HOST, port), PATIENCE_SECONDS) for _ in range(20)]
    idle[-1].sendall(b"GET /met")
    idle[-2].sendall(b"x" * 20_000)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(port, "/metricsx")
    assert samples(fetch(port, "/metrics?x=1"))["suanpan_connected_clients"] <= 1
    idle[-1].sendall(b"rics HTTP/1.0\n\n")
    assert idle[-1].recv(15) == b"HTTP/1.1 200 OK"
    for connection in idle:
        connection.close()
    assert "metrics-port: cannot listen" in new_server("--metrics-port", port).fail_to_start()


def test_debians_exporter_works_unchanged(server, client, new_port):
    client.load([("CONFIG", "SET", "latency-monitor-threshold", 1), ("DEBUG", "SLEEP", 0.02), ("INCR", "n"),
                 ("RPUSH", "queue", 1, 2, 3)])
    port = new_port()
    command = ["prometheus-redis-exporter", f"-redis.addr=redis://{HOST}:{server.port}", "-check-keys=que*",
               f"-web.listen-address={HOST}:{port}", "-export-client-list", "-include-system-metrics"]

    def scrape():
        try:
            return samples(fetch(port))
        except urllib.error.URLError:
            return None
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={"PATH": "/usr/bin"}) as exporter:
        try:
            found = wait_until(scrape, "the exporter answers")
        finally:
            exporter.kill()
        assert "level=error" not in exporter.stderr.read()
    assert found["redis_up"] == found['redis_commands_total{cmd="incr"}'] == 1
    assert found['redis_exporter_last_scrape_error{err=""}'] == 0
    assert found['redis_db_keys{db="db0"}'] == 2 and found['redis_key_size{db="db0",key="queue"}'] == 3
    assert found['redis_latency_spike_duration_seconds{event_name="command"}'] > 0
    assert found['redis_latency_percentiles_usec{cmd="incr",quantile="99"}'] > 0
    assert found["redis_slowlog_length"] >= 1 and found["redis_config_maxclients"] > 0


def test_status_shows_each_server_and_its_troubles(server, client, start_server, oracle, run_tool):
    client.load([("SET", f"k:{n}", n) for n in range(1500)])
    replica = follow(start_server(), server)
    result = run_tool("status", server.port, f"{HOST}:{replica.port}", f"redis://{HOST}:{oracle.port}",
                      "--timeout", PATIENCE_SECONDS)
    heading, *lines = result.stdout.splitlines()
    assert result.returncode == 0 and heading.split()[:3] == ["SERVER", "ROLE", "BUILD"]
    assert re.fullmatch(rf"{HOST}:{server.port} +primary [0-9a-f]{{16}} +\d+s +1.5K .* 1 replica", lines[0])
    assert re.search(rf"replica .* of {HOST}:{server.port}, 0B behind$", lines[1])
    assert f"primary {oracle.version[0]}." in lines[2]

    server.kill()
    wait_for_reason(replica, "refused")
    result = run_tool("status", server.port, replica.port, "--timeout", PATIENCE_SECONDS)
    assert result.returncode == 1
    assert re.search("DOWN: cannot connect.*\n.*LINK DOWN .*refused", result.stdout)
    oracle.process.send_signal(signal.SIGSTOP)
    result = run_tool("status", "-p", oracle.port, "--timeout", 1)
    oracle.process.send_signal(signal.SIGCONT)
    assert result.returncode == 1 and "no answer in time" in result.stdout


def test_status_watches(server, client, build):
    command = [build / "suanpan", "status", "--watch", "--interval", "1", str(server.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            watcher.stdout.readline()
            client.load([("SET", key, 1) for key in range(77)])
            assert any(" 77 " in line for line in watcher.stdout)
        finally:
            watcher.kill()
