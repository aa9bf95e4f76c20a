"""Redis's ACL: rules, what they allow, and where they are kept."""

import hashlib
import random

import pytest

from support.resp import Error, as_dict
from support.wait import wait_until


def log_in(server, name, password="any"):
    client = server.client()
    assert client("AUTH", name, password) == "OK"
    return client


def add_user(client, line):
    assert client("ACL", "SETUSER", *line.split()) == "OK"


def commands_of(client):
    return {each[0].decode(): each for command in client("COMMAND") for each in [command, *command[9]]}


def verdicts(client, requests):
    """Redis 7.0 words its objections a little differently."""
    replies = client.pipeline(("ACL", "DRYRUN", "u", *request) for request in requests)
    return [str(reply).partition("no permissions")[2] for reply in replies]


def test_every_command_needs_the_rights_to_keys_that_it_needs_in_redis(client, oracle):
    theirs = oracle.client()
    for each in (client, theirs):
        add_user(each, "u +@all %R~r %W~w ~b &r")
    dice = random.Random(1)
    requests = [line.split() for line in ["SET w 1 GET", "SET w get", "BITFIELD r GET u4 0", "SORT r STORE w",
                                          "BITFIELD r SET u4 0 1", "SORT r STORE r", "SORT r BY store b"]]
    ours = commands_of(client)
    for name, command in sorted(commands_of(theirs).items()):
        if name in ours and (command[8] or "sub" in name or "publish" in name) and not command[9]:
            specs = [as_dict(spec) for spec in command[8]]
            counts = [as_dict(as_dict(spec[b"begin_search"])[b"spec"])[b"index"] for spec in specs
                      if as_dict(spec[b"find_keys"])[b"type"] == b"keynum"]
            for _ in range(12):
                words = name.split("|")
                size = command[1] if command[1] > 0 else -command[1] + 2 * dice.randrange(2)
                words += dice.choices("rwbn", k=size - len(words))
                for at in counts:
                    words[at] = dice.randrange(1, max(size - at, 2))
                requests.append(words)
    # Redis checks nothing of a PFMERGE that has no source.
    requests = [request for request in requests if request[:-1] != ["pfmerge"]]
    assert len(requests) > 1500
    differing = {request[0] for request, one, other in
                 zip(requests, verdicts(client, requests), verdicts(theirs, requests)) if one != other}
    # They tell entries, which Redis lets a user see who may only write.
    assert differing <= {"xclaim", "xautoclaim"}


def test_categories_are_those_of_redis(client, oracle):
    theirs = oracle.client()
    shared = {name.encode() for name in commands_of(client).keys() & commands_of(theirs).keys()
              if not name.endswith("|help")}
    assert client("ACL", "CAT") == theirs("ACL", "CAT")
    for category in client("ACL", "CAT"):
        ours, others = (set(each("ACL", "CAT", category)) & shared for each in (client, theirs))
        assert ours == others, category


RULES = ["+@all", "-@all", "+@read", "-@read", "+@hash", "-@dangerous", "+@fast", "+get", "-get", "+HSET",
         "+config", "-config", "+config|get", "-config|set", "+select|1", "-select", "+publish", "~a*",
         "%R~b*", "%W~b*", "%RW~c", "allkeys", "resetkeys", "&a*", "allchannels", "resetchannels",
         "(+get ~z)", "(+@all %R~a* &b)", "clearselectors", "reset", "on", ">one", "<one", "nopass",
         "resetpass", "+nosuch", "+@nosuch", "+get|a|b", "+config|nosuch", "+config|get|a", "%X~a", "#abc",
         "(+get", "nonsense", ""]
REQUESTS = ["GET a1", "GET b1", "GET z", "HSET b1 f v", "HGET c f", "CONFIG GET x", "CONFIG SET x y",
            "SELECT 1", "SELECT 2", "PUBLISH a1 m", "PUBLISH b m", "PSUBSCRIBE a*", "PSUBSCRIBE a1*",
            "COPY a1 b1", "KEYS *"]


def test_random_rules_mean_what_they_do_in_redis_and_are_listed_whole(client, oracle, scaled):
    theirs = oracle.client()
    dice = random.Random(2)
    requests = [line.split() for line in REQUESTS]
    for _ in range(scaled(400)):
        rules = dice.choices(RULES, k=dice.randrange(1, 4))
        replies = [each("ACL", "SETUSER", "u", *rules) for each in (client, theirs)]
        assert (replies[0] == "OK") == (replies[1] == "OK"), (rules, replies)
        assert verdicts(client, requests) == verdicts(theirs, requests), rules
        for line in client("ACL", "LIST")[1:]:
            assert client("ACL", "SETUSER", "u", "reset", *line.split()[2:]) == "OK"
            assert client("ACL", "LIST")[1] == line


def test_errors_are_those_of_redis(client, oracle):
    commands = [["ACL", *line.split()] for line in [
        "SETUSER u +nosuch", "SETUSER u ~* ~a", "SETUSER u &* &a", "SETUSER u (+get",
        "SETUSER u +config|get|a", "SETUSER u what", "DELUSER default", "DELUSER nobody", "GETUSER nobody",
        "CAT nosuch", "CAT a b", "GENPASS 0", "GENPASS x", "LOG x", "LOG", "DRYRUN nobody get a",
        "DRYRUN default nosuch", "DRYRUN default get", "WHOAMI", "USERS", "NOSUCH"]]
    assert client.pipeline(commands) == oracle.client().pipeline(commands)


def test_a_user_is_described(server):
    client = server.client(protocol=3)
    add_user(client, "u on >secret %R~a %W~a %W~b &c +@all -@hash +HGET -@hash (+get ~z)")
    digest = hashlib.sha256(b"secret").hexdigest()
    assert client("ACL", "LIST") == [
        b"user default on nopass sanitize-payload ~* &* +@all",
        f"user u on sanitize-payload #{digest} ~a %W~b resetchannels &c +@all +hget -@hash "
        "(~z resetchannels -@all +get)".encode()]
    user = client("ACL", "GETUSER", "u")
    assert (user[b"passwords"], user[b"keys"], user[b"selectors"]) == (
        [digest.encode()], b"~a %W~b", [{b"commands": b"-@all +get", b"keys": b"~z", b"channels": b""}])
    assert [len(client("ACL", "GENPASS", *bits)) for bits in [(), (5,), (4096,)]] == [64, 2, 1024]


def test_rules_may_name_any_command_of_redis_but_no_misspelt_one(client, oracle):
    client.load(("ACL", "SETUSER", "u", f"-{name}") for name in commands_of(oracle.client()))
    add_user(client, "u +debug|object")
    assert client("ACL", "SETUSER", "u", "-script|flsh").code == "ERR"


def test_rules_hold_in_pipelines_transactions_and_waits(server, client):
    add_user(client, "u on nopass +@all ~mine:*")
    user, waiter = log_in(server, "u"), log_in(server, "u")
    no_key = Error("NOPERM No permissions to access a key")
    assert user.pipeline([("INCR", "mine:1"), ("INCR", "other:1"), ("MGET", "mine:1", "x"),
                          ("INCR", "mine:1"), ("MULTI",), ("INCR", "mine:1"), ("PING",)]) == [
        1, no_key, no_key, 2, "OK", "QUEUED", "QUEUED"]
    waiter.send(b"BLPOP mine:list 0\r\n")
    wait_until(lambda: client.info()["blocked_clients"] == "1", "it waits")
    add_user(client, "u resetkeys")
    assert user("EXEC") == [no_key, "PONG"]
    assert client("RPUSH", "mine:list", "x") == 1
    assert waiter.read() == no_key
    assert client.pipeline([("LLEN", "mine:list"), ("GET", "mine:1"), ("GET", "other:1")]) == [1, b"2", None]


def test_a_connection_that_was_unrestricted_gets_new_limits(server, client):
    other = server.client()
    assert other("INCR", "a") == 1
    add_user(client, "default -incr")
    assert other("INCR", "a") == Error("NOPERM User default has no permissions to run the 'incr' command")
    add_user(client, "default off")
    assert server.client()("PING").code == "NOAUTH"


def test_sort_reads_no_key_that_its_user_may_not(server, client):
    client.load([("RPUSH", "mine", 1), ("SET", "secret:1", "x")])
    add_user(client, "u on nopass +@all ~mine (+get ~*)")
    user = log_in(server, "u")
    for option in ["BY", "GET"]:
        assert user("SORT_RO", "mine", "LIMIT", 0, 1, option, "secret:*") == Error(
            f"ERR {option} option of SORT denied due to insufficient ACL permissions.")
    assert user("SORT", "mine", "BY", "nosort", "GET", "#") == [b"1"]
    assert user("SORT", "mine", "STORE", "mine", "STORE", "secret:1").code == "NOPERM"
    add_user(client, "u %R~*")
    assert user("SORT", "mine", "GET", "secret:*") == [b"x"]


def test_a_query_needs_the_right_to_read_all_keys(server, client):
    client.load([("TABLE", "CREATE", "mine:*"), ("SET", "mine:1", 1)])
    add_user(client, "u on nopass +@all ~mine:*")
    user = log_in(server, "u")
    for request in ["TABLE TOP mine:* value 1", "TABLE QUERY mine:* COUNT"]:
        assert "all keys" in str(user(*request.split()))
    add_user(client, "u %R~*")
    assert user("TABLE", "TOP", "mine:*", "value", 1)[0] == b"mine:1"


def test_connections_end_with_their_user_or_channel(server, client):
    add_user(client, "u on nopass +@all &a &b*")
    on_a, on_b, idle = (log_in(server, "u") for _ in range(3))
    on_a("SUBSCRIBE", "a")
    on_b("PSUBSCRIBE", "b*")
    add_user(client, "u resetchannels &b*")
    assert on_a.read_to_end() == b""
    assert client("CLIENT", "LIST").count(b" user=u ") == 2
    assert client("CLIENT", "KILL", "USER", "u", "TYPE", "pubsub") == 1
    idle.send(b"MULTI\r\nACL DELUSER u\r\nACL WHOAMI\r\nEXEC\r\nPING\r\n")
    assert b"*2\r\n:1\r\n-NOPERM" in idle.read_to_end()
    assert client("CLIENT", "KILL", "USER", "u") == Error("ERR No such user 'u'")


def test_the_log_groups_refusals_and_is_bounded(server, client):
    add_user(client, "u on >right +get +multi +publish")
    user = log_in(server, "u", "right")
    user.pipeline([("AUTH", "u", "wrong"), ("GET", "k"), ("PUBLISH", "c", 1), ("GET", "k"), ("MULTI",),
                   ("PING",)])
    entries = [as_dict(entry) for entry in client("ACL", "LOG")]
    assert [[entry[name] for name in b"count reason context object username".split()]
            for entry in entries] == [
        [1, b"command", b"multi", b"ping", b"u"], [2, b"key", b"toplevel", b"k", b"u"],
        [1, b"channel", b"toplevel", b"c", b"u"], [1, b"auth", b"toplevel", b"AUTH", b"u"]]
    assert b" cmd=ping user=u " in entries[0][b"client-info"]
    counts = {"auth": 1, "cmd": 1, "key": 2, "channel": 1}
    assert {kind: int(client.info()[f"acl_access_denied_{kind}"]) for kind in counts} == counts
    assert client("CONFIG", "SET", "acllog-max-len", 2) == "OK"
    assert len(client("ACL", "LOG", 100)) == 2
    assert client.pipeline([("ACL", "LOG", "RESET"), ("ACL", "LOG")]) == ["OK", []]


def test_users_of_the_config_file_are_saved_there(start_node, tmp_path):
    (tmp_path / "shared.conf").write_text("user kept on nopass\nuser changed on nopass\nuser gone on\n")
    server = start_node("# People", "user alice on >plain ~* +@all", "user bob on nopass (+get ~a) +ping",
                        "user carol on nopass", f"include {tmp_path}/shared.conf")
    client = server.client()
    for _ in range(2):
        for line in ["bob -ping", "changed +get", "new on >pw ~it's ~\"算盘\" (+get ~\\x41)"]:
            add_user(client, line)
        client("ACL", "DELUSER", "carol", "gone")
        assert client("CONFIG", "REWRITE") == "OK"
    users = client("ACL", "LIST")
    text = server.config_file.read_text()
    assert text.startswith("# People\nuser alice on >plain ~* +@all\nuser bob on nopass sanitize-payload")
    assert [text.count(f"user {name} ") for name in "default kept carol changed gone new".split()] == [
        0, 0, 0, 1, 1, 1]
    disabled = b"user gone off sanitize-payload resetchannels -@all"
    assert server.restart(kill=True).client()("ACL", "LIST") == sorted([*users, disabled])


def test_requirepass_and_the_default_user_agree_across_restarts(start_node):
    server = start_node("user default on nopass ~* +@all", "requirepass first")
    assert server.client()("PING").code == "NOAUTH"
    assert log_in(server, "default", "first")("CONFIG", "SET", "requirepass", "second") == "OK"
    assert server.restart().client()("AUTH", "first").code == "WRONGPASS"
    add_user(log_in(server, "default", "second"), "default nopass")
    assert server.restart().client()("PING") == "PONG"


def test_an_aclfile_is_loaded_and_saved(start_server, tmp_path):
    file = tmp_path / "users.acl"
    file.write_text('\ufeff# Ours\r\nuser alice on >"it\'s ~* +@all\r\n\r\nuser bob on nopass +ping\r\n')
    server = start_server("--aclfile", file, "--acl-pubsub-default", "allchannels")
    alice, bob = log_in(server, "alice", '"it\'s'), log_in(server, "bob")
    assert alice("PUBLISH", "any", 1) == 0
    add_user(alice, "eve on nopass ~\"x")
    assert alice("ACL", "SAVE") == "OK"
    users = alice("ACL", "LIST")
    assert sorted(file.read_bytes().splitlines()[1:]) == [b"", *users]

    saved = file.read_bytes()
    for bad, complaint in [(b"user bob off", "Duplicate user 'bob'"),
                           (b"user zed +nosuch", "Unknown command"), (b"zed", "the word user"),
                           (b"user zed <sesame", "'<'")]:
        file.write_bytes(saved + bad)
        assert "line 7: " in str(alice("ACL", "LOAD")) and complaint in str(alice("ACL", "LOAD"))
        assert alice("ACL", "LIST") == users
    file.write_bytes(saved.replace(b"user bob", b"user rob"))
    assert alice("ACL", "LOAD") == "OK"
    assert bob.read_to_end() == b""
    assert alice("ACL", "USERS") == server.restart().client()("ACL",
                                                              "USERS") == b"alice default eve rob".split()


@pytest.mark.parametrize("text, complaint", [
    ("user a\nuser a", "line 2: Duplicate user"), ("\nuser a >open sesame", "line 2: Error in ACL"),
    ("\nuser", "line 2"), ("aclfile x\nuser a", "line 2"), ("aclfile absent.acl", "absent.acl")])
def test_bad_users_stop_the_start(new_server, tmp_path, text, complaint):
    (tmp_path / "s.conf").write_text(text)
    output = new_server(config_file=tmp_path / "s.conf").fail_to_start()
    assert complaint in output and "sesame" not in output
