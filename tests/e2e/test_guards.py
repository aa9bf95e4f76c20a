"""admin-password, rename-command, and what is logged and shown."""

import hashlib

import pytest

from support.resp import Error, as_dict
from support.sentinel import NAME
from support.wait import wait_until

APP, ADMIN = "app-sesame", "admin-sesame"
WITH_ANY_PASSWORD = ["FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "DEBUG SLEEP 0", "CONFIG SET timeout 0 ENGINE none"]
# Those that would change the server are misspelt, and fail once they are let through.
WITH_ADMIN_PASSWORD = ["CONFIG SET timeout 0", "CONFIG REWRITE", "REPLICAOF NO ONE", "SLAVEOF NO ONE",
                       "FAILOVER", "SHUTDOWN LATER", "TABLE DROP c:*", "KEYS *", "ACL SETUSER bob",
                       "ACL DELUSER bob", "ACL LOAD", "ACL SAVE", "REPLICATE OFFER 0",
                       "REPLCONF listening-port 1", "PSYNC ? -1", "MONITOR"]
ALWAYS_OPEN = ["PING", "INFO", "ROLE", "INCR c:1", "SCAN 0", "CONFIG GET databases", "CLIENT LIST", "DBSIZE",
               "CLIENT SETNAME me", "TABLE LIST", "PUBLISH a b", "SLOWLOG GET", "COMMAND COUNT", "ACL WHOAMI"]


def log_in(server, *credentials):
    client = server.client()
    assert not credentials or client("AUTH", *credentials) == "OK"
    return client


def refused(client):
    lines = ALWAYS_OPEN + WITH_ANY_PASSWORD + WITH_ADMIN_PASSWORD
    replies = [client(*line.split()) for line in lines]
    return [line
            for line, reply in zip(lines, replies) if isinstance(reply, Error) and reply.code == "NOPERM"]


@pytest.fixture
def guarded(start_server):
    return start_server("--requirepass", APP, "--admin-password", ADMIN)


def test_each_password_raises_its_guards(server):
    operator = server.client()
    assert refused(server.client()) == []
    assert operator("ACL", "SETUSER", "someone", ">secret") == "OK"
    assert refused(server.client()) == WITH_ANY_PASSWORD
    assert operator("ACL", "DELUSER", "someone") == 1
    assert refused(server.client()) == []

    assert operator("CONFIG", "SET", "requirepass", APP) == "OK"
    assert refused(log_in(server, APP)) == WITH_ANY_PASSWORD
    assert "admin-password" in str(operator("FLUSHALL"))
    assert operator("CONFIG", "SET", "admin-password", ADMIN) == "OK"
    assert refused(log_in(server, APP)) == refused(operator) == WITH_ANY_PASSWORD + WITH_ADMIN_PASSWORD
    assert refused(log_in(server, ADMIN)) == refused(log_in(server, "default", ADMIN)) == []


def test_with_only_an_admin_password_applications_need_none(start_server):
    server = start_server("--admin-password", ADMIN)
    assert refused(server.client()) == WITH_ANY_PASSWORD + WITH_ADMIN_PASSWORD
    client = server.client()
    assert client("AUTH", "wrong").code == "WRONGPASS"
    assert client("HELLO", 3, "AUTH", "default", ADMIN)[b"proto"] == 3
    assert client("FLUSHALL") == "OK"


def test_an_admin_stays_one_until_it_logs_in_again_or_resets(guarded):
    client = log_in(guarded, ADMIN)
    assert client.pipeline([("AUTH", "wrong"), ("CONFIG", "SET", "admin-password", "new"),
                            ("FLUSHDB",)])[1:] == [
        "OK", "OK"]
    assert client.pipeline([("AUTH", APP), ("FLUSHDB",)])[1].code == "NOPERM"
    assert client.pipeline([("AUTH", "new"), ("RESET",), ("AUTH", APP), ("FLUSHDB",)])[3].code == "NOPERM"


def test_the_admin_password_works_whatever_the_default_user_may_do(guarded):
    assert log_in(guarded, ADMIN)("ACL", "SETUSER", "default", "reset") == "OK"
    assert guarded.client()("AUTH", APP).code == "WRONGPASS"
    assert refused(log_in(guarded, ADMIN)) == []


def test_a_named_user_with_the_admin_password_keeps_its_rules(guarded):
    admin = log_in(guarded, ADMIN)
    admin.load([("ACL", "SETUSER", "narrow", "on", f">{ADMIN}", "+flushdb"),
                ("ACL", "SETUSER", "wide", "on", ">other", "+@all", "~*", "&*")])
    assert [log_in(guarded, "narrow", ADMIN)(name) == "OK" for name in ["FLUSHDB", "FLUSHALL"]] == [
        True, False]
    assert refused(log_in(guarded, "wide", "other")) == WITH_ANY_PASSWORD + WITH_ADMIN_PASSWORD
    assert guarded.client()("AUTH", "wide", ADMIN).code == "WRONGPASS"


def test_a_transaction_is_no_way_round(server):
    early, late = server.client(), server.client()
    assert early.pipeline([("SET", "a", 1), ("MULTI",), ("FLUSHALL",)]) == ["OK", "OK", "QUEUED"]
    assert late("CONFIG", "SET", "admin-password", ADMIN) == "OK"
    assert early("EXEC")[0].code == "NOPERM"
    assert [reply.code for reply in late.pipeline([("MULTI",), ("FLUSHALL",), ("EXEC",)])[1:]] == [
        "NOPERM", "EXECABORT"]
    assert late("GET", "a") == b"1"


def test_setting_the_admin_password_is_answered_and_saved(start_node):
    server = start_node()
    assert server.client()("CONFIG", "SET", "admin-password", ADMIN) == "OK"
    assert server.output.count("runs CONFIG SET") == 1
    assert server.restart().client()("KEYS", "*").code == "NOPERM"


def test_a_replica_needs_the_admin_password_but_keeps_a_link_that_it_has(start_server):
    primary = start_server("--requirepass", APP)
    replica = start_server("--replicaof", primary.host, primary.port, "--masterauth", APP).client()
    client = log_in(primary, APP)
    assert client.pipeline([("INCR", "a"), ("WAIT", 1, 0)]) == [1, 1]
    assert client("CONFIG", "SET", "admin-password", ADMIN) == "OK"
    assert client.pipeline([("INCR", "a"), ("WAIT", 1, 0)]) == [2, 1]
    assert client("CLIENT", "KILL", "TYPE", "replica") == 1
    wait_until(lambda: "is refused REPLCONF" in primary.output, "the replica is refused")
    assert replica("CONFIG", "SET", "masterauth", ADMIN) == "OK"
    assert client.pipeline([("INCR", "a"), ("WAIT", 1, 0)]) == [3, 1]


@pytest.mark.parametrize("password", [APP, ADMIN])
def test_sentinel_fails_over_with_either_guard(start_node, start_sentinels, password):
    lines = [f"requirepass {APP}",
             f"masterauth {password}"] + [f"admin-password {ADMIN}"] * (password == ADMIN)
    old = start_node(*lines)
    heir = start_node(*lines, f"replicaof {old.host} {old.port}")
    sentinels = start_sentinels(old, f"sentinel auth-pass {NAME} {password}")
    sentinels.wait_for_replicas(1)
    assert log_in(old, APP).pipeline([("INCR", "a"), ("WAIT", 1, 0)]) == [1, 1]

    old.kill()
    sentinels.wait_for_primary(heir)
    old.start()
    wait_until(lambda: "replicaof" in old.config_file.read_text(), "the old primary is a replica")
    assert log_in(heir, APP).pipeline([("INCR", "a"), ("WAIT", 1, 0)]) == [2, 1]
    assert "is refused" not in heir.output + old.output


def test_actions_and_refusals_are_logged_and_a_flood_hides_no_other(guarded):
    client, admin = log_in(guarded, APP), log_in(guarded, ADMIN)
    client.pipeline([("KEYS", "*")] * 500 + [("AUTH", "wrong")] * 500 + [("FLUSHALL",)])
    admin.pipeline([("FLUSHDB",)] * 500 + [("CONFIG", "SET", "timeout", "0\nforged"), ("MULTI",),
                                           ("SWAPDB", 0, 1), ("EXEC",), ("GET", "a"), ("CONFIG", "GET", "*")])
    guarded.client()("SHUTDOWN")
    guarded.stop()
    log = guarded.output
    assert [log.count(text) for text in [
        'user default) is refused KEYS "*": it needs admin-password', "490 more refusals of keys",
        "is refused AUTH: a wrong password for the user default", "is refused FLUSHALL",
        "admin) runs FLUSHDB", "400 more uses of flushdb", r'runs CONFIG SET "timeout" "0\nforged"',
        'runs SWAPDB "0" "1"', "is refused SHUTDOWN: it has not logged in", "GET"]] == [
        10, 1, 10, 1, 100, 1, 1, 1, 1, 0]


def test_no_password_is_logged_or_shown(start_server):
    server = start_server("--requirepass", APP, "--admin-password", ADMIN, "--masterauth", "sesame",
                          "--slowlog-log-slower-than", 0, "--loglevel", "debug",
                          "--rename-command", "AUTH", "LOGIN")
    admin, monitor = server.client(), server.client()
    assert monitor.pipeline([("LOGIN", ADMIN), ("MONITOR",)]) == ["OK", "OK"]
    shown = [admin(*line.split()) for line in [
        f"LOGIN {ADMIN}", "LOGIN wrong-sesame", "LOGIN default wrong-sesame", f"HELLO 2 AUTH default {ADMIN}",
        "CONFIG SET masterauth new-sesame", "CONFIG SET timeout 0 requirpass sesame",
        "CONFIG SET masterauth open sesame", "ACL SETUSER bob on >sesame <other-sesame",
        "ACL SETUSER bob >open sesame", "ACL SETUSER bob (>sesame)", "ACL SETUSER bob >sesame",
        "ACL DRYRUN bob CONFIG SET masterauth sesame", "ACL LIST", "ACL GETUSER bob", "ACL LOG",
        "CONFIG GET *", "INFO ALL", "CLIENT LIST", "SLOWLOG GET -1", "ECHO end"]]
    while "end" not in str(shown[-1]) or not isinstance(shown[-1], str):
        shown.append(monitor.read())
    assert "sesame" not in str(shown) + server.output
    assert hashlib.sha256(ADMIN.encode()).hexdigest() not in str(shown)
    assert as_dict(admin("CONFIG", "GET", "*pass*"))[b"requirepass"] == b"(redacted)"
    assert admin("CONFIG", "SET", "requirepass", "(redacted)").code == "ERR"


def test_a_replica_does_not_log_the_password_that_an_error_repeats(start_server):
    primary = start_server("--rename-command", "AUTH", "")
    replica = start_server("--replicaof", primary.host, primary.port, "--masterauth", "sesame")
    wait_until(lambda: "AUTH" in replica.output, "the replica complains")
    assert "sesame" not in replica.output + str(replica.client().info())


def test_scripts_and_jobs_are_no_way_round(guarded):
    admin, app = log_in(guarded, ADMIN), log_in(guarded, APP)
    assert "is guarded" in str(app("EVAL", "return redis.call('flushall')", 0))
    assert app("CRON", "ADD", "wipe", "@every 1h", "FLUSHALL").code == "NOPERM"
    admin("CRON", "ADD", "rotate", "@every 1h", "CONFIG", "SET", "masterauth", "new-sesame")
    assert "sesame" not in str(admin("CRON", "LIST")) + guarded.output

    assert admin("ACL", "SETUSER", "u", "on", "nopass", "+@all", "~mine") == "OK"
    user = log_in(guarded, "u", "any")
    assert "ACL failure in script" in str(user("EVAL", "return redis.call('get', 'other')", 0))
    assert as_dict(admin("ACL", "LOG", 1)[0])[b"context"] == b"lua"


def test_a_renamed_command_keeps_its_guard_and_its_name_in_rules(start_node):
    long_name = "b840fc02d524045429941cc15f59e41cb7be6c52" * 2
    server = start_node(f"rename-command CONFIG {long_name}", 'rename-command flushall ""',
                        "rename-command FLUSHDB wipe", 'rename-command MODULE ""',
                        f"admin-password {ADMIN}", "user bob on nopass +config|get")
    client = server.client()
    for line in ["CONFIG GET port", "FLUSHALL", "FLUSHDB"]:
        assert "unknown command" in str(client(*line.split()))
    assert "unknown command" in str(client(""))
    assert client("WIPE").code == "NOPERM"
    assert client.pipeline([("AUTH", ADMIN), ("WIPE",), (long_name, "REWRITE")]) == ["OK"] * 3
    assert log_in(server.restart(), "bob", "any")(long_name.upper(), "GET", "databases") == [
        b"databases", b"16"]


@pytest.mark.parametrize("line", ["rename-command NOSUCH x", "rename-command GET set", "rename-command GET"])
def test_a_bad_renaming_stops_the_start(new_server, tmp_path, line):
    (tmp_path / "s.conf").write_text(f"\n{line}\n")
    assert "s.conf, line 2" in new_server(config_file=tmp_path / "s.conf").fail_to_start()
