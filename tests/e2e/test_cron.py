"""CRON. Schedules are compared with a model that goes minute by minute, on Python's own time zones."""

import datetime
import random
import zoneinfo

from support.replication import follow, wait_in_step
from support.resp import Error, as_dict
from support.wait import now_ms, wait_past, wait_until

NEVER = "0 0 29 2 *"
RANGES = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)]
ZONES = ["UTC", "Asia/Shanghai", "America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "America/Nuuk",
         "Africa/Casablanca", "America/Santiago", "Asia/Kathmandu"]


def jobs(client):
    return {job[b"name"].decode(): job for job in map(as_dict, client("CRON", "LIST"))}


def wait_for_runs(client, name, count):
    wait_until(lambda: jobs(client)[name][b"runs"] >= count, f"{name} has run {count} times")
    return jobs(client)[name]


def times(client, schedule, after, count):
    start_ms = int(datetime.datetime.fromisoformat(after).timestamp()) * 1000
    return [f"{datetime.datetime.fromtimestamp(ms / 1000, datetime.UTC):%Y-%m-%d %H:%M}"
            for ms in client("CRON", "NEXT", schedule, "AFTER", start_ms, "COUNT", count)]


def test_schedules_by_example(client):
    for schedule, after, expected in [
            ("30 4 * * * Asia/Shanghai", "2027-01-01T00:00Z", ["2027-01-01 20:30", "2027-01-02 20:30"]),
            ("CRON_TZ=Asia/Shanghai\t@daily\r\n", "2027-01-01T16:00Z", ["2027-01-02 16:00"]),
            ("0 0 29 FEB *", "2096-03-01T00:00Z", ["2104-02-29 00:00"]),
            ("0 0 13 * fri", "2027-01-09T00:00Z", ["2027-01-13 00:00", "2027-01-15 00:00"]),
            ("0 0 */20 * sat-sun", "2027-01-01T00:00Z", ["2027-02-21 00:00"]),
            ("50/5 1 * * 7", "2027-01-01T00:00Z", ["2027-01-03 01:50", "2027-01-03 01:55"]),
            ("@every 1h30m", "2027-01-01T00:10Z", ["2027-01-01 01:30", "2027-01-01 03:00"]),
            # 02:30 is skipped on the first of these nights, and 01:30 comes twice on the second.
            ("30 2 * * * America/New_York", "2027-03-14T00:00Z", ["2027-03-14 07:00", "2027-03-15 06:30"]),
            ("30 1 * * * America/New_York", "2027-11-07T00:00Z", ["2027-11-07 05:30", "2027-11-08 06:30"]),
            ("30 * * * * America/New_York", "2027-11-07T05:00Z", ["2027-11-07 05:30", "2027-11-07 06:30"])]:
        assert times(client, schedule, after, len(expected)) == expected, schedule


def random_field(dice, least, most):
    first, last = sorted(dice.choices(range(least, min(most, 4) + 1 if most == 23 else most + 1), k=2))
    step = dice.randint(1, 3)
    return dice.choice([("*", range(least, most + 1)), (f"*/{step}", range(least, most + 1, step)),
                        (f"{first},{last}", [first, last]),
                        (f"{first}-{last}/{step}", range(first, last + 1, step))])


def test_schedules_across_clock_changes_match_a_model(client):
    dice = random.Random(1)
    for name in ZONES * 8:
        zone = zoneinfo.ZoneInfo(name)

        def local(minute):
            return datetime.datetime.fromtimestamp(minute * 60, zone).replace(tzinfo=None)
        start = (dice.choice([2027, 2036, 2051]) - 1970) * 365 * 1440
        changes = [day for day in range(start, start + 400 * 1440, 1440)
                   if local(day + 1440) - local(day) != datetime.timedelta(days=1)]
        start = dice.choice(changes or [start]) - dice.randrange(1440)
        (minute_text, minutes), (hour_text, hours) = (random_field(dice, *bounds) for bounds in RANGES[:2])
        is_fixed = "*" not in minute_text + hour_text

        expected, reached = [], local(start)
        for minute in range(start + 1, start + 3000):
            passed = [local(minute)]
            if is_fixed:
                count = (passed[0] - reached) // datetime.timedelta(minutes=1)
                passed = [reached + datetime.timedelta(minutes=step + 1) for step in range(count)]
                reached = max([reached, *passed])
            if any(time.minute in minutes and time.hour in hours for time in passed):
                expected.append(minute * 60_000)
        schedule = f"{minute_text} {hour_text} * * * {name}"
        for at in range(0, len(expected), 100):
            part, after = expected[at:at + 100], expected[at - 1] if at else start * 60_000
            assert client("CRON", "NEXT", schedule, "AFTER", after, "COUNT", len(part)) == part, schedule


BAD_SCHEDULES = [
    ("", "minute is missing"), ("* * * *", "day of the week is missing"), ("60 * * * *", "'60' is not valid"),
    ("5-1 * * * *", "as the minute"), ("*/0 * * * *", "as the minute"), ("*/90 * * * *", "as the minute"),
    ("1, * * * *", "as the minute"), ("* * 0 * *", "day of the month"), ("* * * smarch *", "as the month"),
    ("0 0 30 2 *", "such a day"), ("0 0 0 * * *", "day of the month"), ("0 0 * * * *", "name of a time zone"),
    ("* * * * * Mars/Olympus", "no time zone"), ("* * * * * Asia", "not a time zone"),
    ("* * * * * ../x", "name of a time zone"), ("* * * * * UTC x", "too many"), ("@reboot", "is not @hourly"),
    *[(f"@every {time}", "from 100ms to 366d")
      for time in ("", "10", "99ms", "367d", "1s UTC", "9" * 30 + "d")]]


def test_bad_jobs_are_refused_with_the_cause(client):
    for schedule, cause in BAD_SCHEDULES:
        assert cause in client("CRON", "ADD", "job", schedule, "PING").text, schedule
    for command, cause in [
            (["NOTHING"], "unknown command"), (["INCR n"], "argument of its own"), (["GET"], "wrong number"),
            (["CONFIG", "NOTHING"], "'NOTHING'"), (["CONFIG", "SET", "requirepass", "x"], "password"),
            *[(words, "cannot be a job") for words in
              (["BLPOP", "a", 0], ["MULTI"], ["SUBSCRIBE", "a"], ["CRON", "LIST"], ["SHUTDOWN"])],
            (["SET", "a", "x" * 70_000], "64 KB")]:
        assert cause in client("CRON", "ADD", "job", NEVER, *command).text, command
    assert "name" in client("CRON", "ADD", "a\nb", NEVER, "PING").text
    assert client("CRON", "LIST") == []


def test_jobs_run_in_their_database_and_tell_their_results(client):
    client.load([("SELECT", 3), ("SET", "text", "x" * 1_000_000),
                 ("CRON", "ADD", "count", "@every 100ms", "INCR", "n"),
                 ("CRON", "ADD", "wrong", NEVER, "INCR", "text"), ("CRON", "ADD", "save", NEVER, "SAVE"),
                 ("CRON", "ADD", "read", NEVER + " Asia/Shanghai", "GET", "text")])
    job = wait_for_runs(client, "count", 2)
    assert (job[b"command"], job[b"db"], job[b"runs_on"]) == ([b"INCR", b"n"], 3, b"primary")
    assert job[b"next_run_ms"] % 100 == 0 and int(job[b"last_result"]) == job[b"runs"]
    assert client("CRON", "DEL", "count", "missing") == 1

    assert client.pipeline([("CRON", "RUN", name) for name in ("save", "read", "wrong", "count")]) == [
        b"OK", b"x" * 246, Error("ERR value is not an integer or out of range"), Error("ERR no such job")]
    assert jobs(client)["wrong"][b"last_status"] == b"err" and client.info()["cron_failing_jobs"] == "1"
    count = client("GET", "n")
    wait_past(client, now_ms(client) + 200)
    assert client("GET", "n") == count and int(count) >= 2


def test_jobs_outlast_flushes_crashes_and_snapshots(server, client):
    client.load([("CRON", "ADD", "saved", NEVER, "PING"), ("CRON", "ADD", "gone", NEVER, "PING"), ("SAVE",),
                 ("CRON", "DEL", "gone"), ("CRON", "ADD", "logged", "@daily", "PING"),
                 ("CRON", "ADD", "logged", NEVER + " Europe/Paris", "SET", b"\0", ""), ("FLUSHALL",)])
    before = client("CRON", "LIST")
    assert list(jobs(client)) == ["saved", "logged"]
    assert server.restart(kill=True).client()("CRON", "LIST") == before


def test_a_restored_backup_has_the_jobs(server, client, new_server, run_tool, tmp_path):
    client.load([("CRON", "ADD", "job", NEVER, "PING")])
    restored = new_server()
    for arguments in [("backup", "-p", server.port, tmp_path / "backup"),
                      ("restore", tmp_path / "backup", restored.dir)]:
        result = run_tool(*arguments)
        assert result.returncode == 0, result.stderr
    assert restored.start().client()("CRON", "LIST") == client("CRON", "LIST")


def test_a_job_that_writes_runs_on_the_primary_alone_and_moves_with_it(server, client, start_server):
    client.load([("CRON", "ADD", "write", "@every 100ms", "INCR", "n"),
                 ("CRON", "ADD", "read", "@every 100ms", "DBSIZE")])
    replica = follow(start_server(), server)
    other = replica.client()
    wait_for_runs(other, "read", 2)
    assert jobs(other)["write"][b"runs"] == 0
    assert other("CRON", "RUN", "write").code == other("CRON", "DEL", "write").code == "READONLY"

    assert client("FAILOVER") == "OK"
    wait_for_runs(other, "write", 2)
    assert other("CRON", "DEL", "write") == 1
    wait_in_step(server, replica)
    assert list(jobs(client)) == ["read"] and client("GET", "n") == other("GET", "n")


def test_scripts_are_jobs_too(client):
    client.load([("CRON", "ADD", "write", NEVER, "EVAL", "return {redis.call('INCR', KEYS[1])}", 1, "n"),
                 ("CRON", "ADD", "read", NEVER, "EVAL_RO", "return redis.call('GET', KEYS[1])", 1, "n")])
    assert [job[b"runs_on"] for job in jobs(client).values()] == [b"primary", b"every node"]
    assert [client("CRON", "RUN", name) for name in ("read", "write", "read")] == [
        b"(nil)", b"(array of 1)", b"1"]


def test_many_jobs_all_get_their_runs(client):
    client.load([("CRON", "ADD", number, "@every 100ms", "SADD", "seen", number) for number in range(40)])
    wait_until(lambda: client("SCARD", "seen") == 40, "each job has run")
    assert client("CRON", "DEL", *range(40)) == 40
    wait_until(lambda: client.info()["connected_clients"] == "1", "the runs have ended")


def test_missed_runs_are_not_made_up(client):
    client.load([("CRON", "ADD", "count", "@every 100ms", "INCR", "n"), ("CLIENT", "PAUSE", 60_000, "WRITE")])
    paused = int(client("GET", "n") or 0)
    wait_past(client, now_ms(client) + 600)
    assert int(client("GET", "n") or 0) == paused
    start_ms = now_ms(client)
    client("CLIENT", "UNPAUSE")
    count = wait_until(lambda: int(client("GET", "n") or 0) - paused, "the job runs")
    assert count <= 2 + (now_ms(client) - start_ms) // 100


def test_a_job_has_its_creators_rights(start_server):
    server = start_server("--admin-password", "root")
    admin, user = server.client(), server.client()
    assert user("CRON", "ADD", "job", NEVER, "PING").code == "NOPERM"
    admin.load([("AUTH", "root"), ("CRON", "ADD", "flush", NEVER, "FLUSHALL")])
    assert admin("CRON", "RUN", "flush") == b"OK"

    server = start_server()
    admin, user = server.client(), server.client()
    admin.load([("CRON", "ADD", "flush", NEVER, "FLUSHALL"),
                ("ACL", "SETUSER", "ann", "on", ">secret", "~ann:*", "+incr", "+cron")])
    user.load([("AUTH", "ann", "secret"), ("CRON", "ADD", "count", NEVER, "INCR", "ann:n")])
    assert user("CRON", "ADD", "other", NEVER, "INCR", "bob:n").code == "NOPERM"
    assert user("CRON", "RUN", "count") == b"1"
    assert user("CRON", "RUN", "flush").code == "NOPERM"
    admin("ACL", "SETUSER", "ann", "-incr")
    assert admin("CRON", "RUN", "count").code == "NOPERM"
    admin("ACL", "DELUSER", "ann")
    assert "gone" in admin("CRON", "RUN", "count").text
