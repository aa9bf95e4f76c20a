"""suanpan export --csv, and that import undoes it."""

import csv
import io
import random
import resource
import signal
import subprocess
import threading

import pytest


AWKWARD = [
    "", " ", "0", "-0", "-5", "007", "12.0", " 12", "1.5", "2.2万", "1e5", "9223372036854775808",
    "NULL", "\\N", "a\\nb", "'", "''", "'7", "'Tis", "'=1", "=1+1", " =1", "+x", "-x", "@x", "\tx", "\rx",
    "x\n", "a,b", "a;=b", '"', '"a"', "a\0b", "id", "ID", "Likes", "viewCount", " x ", "算盘", "\ufeff",
    "x" * 300,
]


def test_rows_are_in_order_of_id_under_every_field(target):
    target.client.load([("HSET", "post:10", "likes", 1, "text", 'a, "b"\nc'), ("HSET", "post:9", "likes", -2),
                        ("HSET", "post:" + "9" * 21, "likes", 3), ("HSET", "post:009", "text", "é"),
                        ("HSET", "post:1" + "0" * 21, "likes", 4), ("HSET", "user:1", "fans", 1)])
    assert target.export().decode() == (
        f'id,likes,text\n9,-2,\n009,,é\n10,1,"a, ""b""\nc"\n{"9" * 21},3,\n1{"0" * 21},4,\n')


def test_strings(target):
    target.client("MSET", "likes:2", 5, "likes:1", 0, "44.like", 1, "44.re.post", 2, "5.like", 3, "n:a:7", 4)
    assert target.export("likes:*") == b"id,value\n1,0\n2,5\n"
    assert target.export("*.{column}") == b"id,like,re.post\n5,3,\n44,1,2\n"
    assert target.export("{column}:*") == b"id,likes,n:a\n1,0,\n2,5,\n7,,4\n"


def test_a_pattern_has_no_other_wildcards(target):
    target.client("MSET", "[a]?\\:1", 1, "ab:2", 2)
    assert target.export("[a]?\\:*") == b"id,value\n1,1\n"


def test_keys_without_an_id_are_left_out_and_counted(target):
    target.client("MSET", "n:1", 1, "n:total", 2, "n:1:old", 3)
    result = target.succeed("export", "--csv", "n:*")
    assert result.stdout == "id,value\n1,1\n"
    assert "left out 2 keys" in result.stderr
    assert target.export("n:*", "--text-ids") == b"id,value\n1,1\n1:old,3\ntotal,2\n"


def test_no_keys(target):
    result = target.succeed("export", "--csv", "post:*")
    assert result.stdout == "id\n" and "no key matches" in result.stderr
    assert "Imported 0 rows" in target.load(result.stdout).stdout


def test_mixed_types_fail_and_spare_the_old_file(target):
    target.client.load([("HSET", "post:1", "likes", 1), ("SET", "post:2", 2)])
    path = target.file("old")
    result = target.run("export", "--csv", "post:*", path)
    assert result.returncode == 1 and "--type" in result.stderr
    assert path.read_text() == "old" and list(target.folder.glob("input.csv?*")) == []
    assert target.export("post:*", "--type", "hash") == b"id,likes\n1,1\n"
    assert target.export("post:*", "--type", "string") == b"id,value\n2,2\n"


@pytest.mark.parametrize("on_limit", [signal.SIG_IGN, signal.SIG_DFL], ids=["error", "signal"])
def test_a_write_that_is_cut_short_publishes_nothing(target, build, on_limit):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, on_limit)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    # Quotes double in the output, so the temporary file stays under the limit.
    target.client("SET", "n:1", '"' * 1000)
    path = target.folder / "out.csv"
    command = [build / "suanpan", "-p", str(target.server.port), "export", "--csv", "n:*", path]
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True)
    assert result.returncode == (1 if on_limit == signal.SIG_IGN else -signal.SIGXFSZ)
    assert list(target.folder.glob("out.csv*")) == []


def test_a_file_keeps_its_permissions_and_its_links(target):
    target.client("SET", "n:1", 1)
    path, link = target.file("old"), target.folder / "link.csv"
    path.chmod(0o640)
    link.symlink_to(path)
    target.succeed("export", link, "n:*", "--csv")
    assert link.is_symlink() and path.read_text() == "id,value\n1,1\n"
    assert path.stat().st_mode & 0o777 == 0o640


def test_no_cell_is_a_formula(target):
    target.client.load(("HSET", f"post:{text}", text, text, "text", text) for text in AWKWARD if text)
    rows = list(csv.reader(io.StringIO(target.export("post:*", "--text-ids").decode(), newline="")))
    assert len(rows) == len(AWKWARD)
    risky = {cell for row in rows for cell in row if cell.lstrip(" ").startswith(tuple("=+-@\t\r"))}
    assert risky == {"-5"}


def assert_round_trip(target, pattern, *options, import_options=()):
    before, exported = target.contents(), target.export(pattern, *options)
    target.client("FLUSHALL")
    target.load(exported, *options, *import_options, into=pattern)
    assert target.contents() == before


def test_awkward_ids_fields_and_values_round_trip(target):
    generator = random.Random(1)
    for id in filter(None, AWKWARD):
        target.client.load(("HSET", f"post:{id}", field, generator.choice(AWKWARD)) for field in AWKWARD)
    assert_round_trip(target, "post:*", "--text-ids")


def test_awkward_values_round_trip_among_counts_among_text_and_alone(target):
    target.client.load(("HSET", f"post:{id}", "counts", text, "text", text, f"only{id}", text)
                       for id, text in enumerate(AWKWARD))
    target.client.load(("HSET", f"post:{id}", "counts", id, "text", "words") for id in range(100, 200))
    assert_round_trip(target, "post:*")


@pytest.mark.parametrize("pattern, options", [("*.like", ["--type", "string"]), ("*.{column}", [])])
def test_strings_round_trip(target, pattern, options):
    target.client.load(("SET", f"{id}.like", text) for id, text in enumerate(AWKWARD))
    assert_round_trip(target, pattern, *options)


def test_binary_values_round_trip(target):
    target.client.load(("HSET", f"post:{byte}", "data", bytes([byte]), "all", bytes(range(256)))
                       for byte in range(256))
    assert_round_trip(target, "post:*", import_options=["--encoding", "binary"])


def test_each_key_comes_once_while_the_keyspace_grows_and_shrinks(target, scaled):
    ids = range(scaled(50_000))
    target.client.load(("SET", f"n:{id}", id) for id in ids)
    others = [f"other:{id}x" for id in range(scaled(200_000))]
    client, done = target.server.client(), threading.Event()

    def churn():
        while not done.is_set():
            client("MSET", *(word for key in others for word in (key, "x")))
            client("DEL", *others)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        exported = target.export("n:*")
    finally:
        done.set()
        thread.join()
    assert exported.decode().splitlines() == ["id,value", *(f"{id},{id}" for id in ids)]


def test_many_ids_of_text_come_out_in_order(target):
    generator = random.Random(1)
    starts = ["", "0", "9" * 25, "user", "a-long-and-common-start-", "x" * 300]
    ids = {generator.choice(starts) + "".join(generator.choices("019az", k=generator.randint(1, 9)))
           for _ in range(4000)}
    target.client.load(("HSET", f"post:{id}", "likes", 1) for id in ids)
    lines = target.export("post:*", "--text-ids").decode().splitlines()[1:]
    numbers = sorted(filter(str.isdigit, ids), key=lambda id: (min(int(id), 2**64), len(id), id))
    assert [line.split(",")[0].lstrip("'") for line in lines] == numbers + sorted(ids - set(numbers))
