"""suanpan import: what it makes of the files that people have, and what it refuses."""

import os
import random

import pytest


TWO_POSTS = {"post:71": {"likes": "4", "views": "-2"}, "post:72": {"views": "17"}}

SPELLINGS = {
    "plain": "id,likes,views\n71,4,-2\n72,,17\n",
    "crlf": "id,likes,views\r\n71,4,-2\r\n72,,17\r\n",
    "cr": "id,likes,views\r71,4,-2\r72,,17\r",
    "no last line end": "id,likes,views\n71,4,-2\n72,,17",
    "byte order mark": '\ufeff"id",likes,views\n71,4,-2\n72,,17\n',
    "mysql batch": "id\tlikes\tviews\n71\t4\t-2\n72\tNULL\t17\n",
    "mysql null": "id,likes,views\n71,4,-2\n72,\\N,17\n",
    "bars": "id|likes|views\n71|4|-2\n72||17\n",
    "spreadsheet": "Top posts, May;;\r\n;;\r\nID;Likes;VIEWS\r\n71;4;-2\r\n;;\r\n72;;17\r\n;;\r\n",
    "separator line": "sep=;\nid;likes;views\n71;4;-2\n72;;17\n",
    "all quoted": '"id","likes","views"\n"71","4","-2"\n"72","","17"\n',
    "spaces": 'id , likes , views\n 71 , 4 , -2\n  \n72, ," 17 "\n',
    "empty last column": "id,likes,views,\n71,4,-2,\n72,,17,,\n",
    "short row": "views,id,likes\n-2,71,4\n17,72\n",
    "tab after id": 'id,likes,views\n71\t,4,-2\n"72\t",,17\n',
    "ids kept from rounding": "id,likes,views\n'71,4,-2\n=\"72\",,17\n",
    "counts as floats": "id,likes,views\n71,4.0,-2.00\n72,,17.0\n",
    "header again": "id,likes,views\n71,4,-2\nid,likes,views\n72,,17\n",
    "row again": "id,likes,views\n71,4,-2\n72,,17\n71,4,-2\n",
    "row without values": "id,likes,views\n71,4,-2\n72,,17\n73,,\n",
    "id by its suffix": "Export id,5\npost_id,likes,views\n71,4,-2\n72,,17\n",
}

REFUSALS = {
    "exponent id": ("id,likes\r3.40E+17,5\r", ["row 2", '"3.40E+17"', "digits are lost"]),
    "decimal id": ("id,likes\n71.0,5\n", ["row 2", '"71.0"', "digits may be lost"]),
    "totals": ("id,likes\n1,5\n\nTotal,5\n", ['row 4, column "id": "Total"', "--text-ids"]),
    "no id": ("id,likes\r\n1,5\r\n\r\n,6\r\n", ['row 4, column "id"', "needs an id"]),
    "rounded count": ("id,likes\n1,3\n2,1.5万\n", ['row 3, column "likes": "1.5万"']),
    "only rounded counts": ("id,likes\n1,3.1k\n2,10万+\n", ['row 2, column "likes": "3.1k"']),
    "thousands": ("id;likes\n1;1.000\n", ['row 2, column "likes": "1.000"']),
    "leading zeros": ("id,zip\n1,00501\n", ['"00501"', '--text "zip"']),
    "overflow": ("id,likes\n1,9223372036854775808\n", ["row 2", "64 bits"]),
    "text before counts": ("id,likes\n1,n/a\n2,5\n", ['row 2, column "likes": "n/a"', "row 3"]),
    "row after a cell of two lines": ('id,text,likes\n1,"a\nb",1\n2,c,x\n', ['row 3, column "likes"']),
    "terminal codes": ("id,likes\n1,1\n2,\x1b[2J\n", ['"\\x1b[2J"']),
    "long row": ("id,text\n1,a,b\n", ['row 2, column 3: "b"', "needs quotes"]),
    "unnamed column": (",id,likes\n0,1,5\n", ["row 2, column 1", "--columns"]),
    "open quote": ('id,text\n1,a\n2,"b\n3,c\n', ["row 3, column 2", "never closed"]),
    "text after quote": ('id,text\n1,"a\\"b"\n', ["row 2, column 2", "--dialect mysql"]),
    "backslash in tsv": ("id\ttext\n1\ta\\nb\n", ['row 2, column "text"', "--dialect"]),
    "backslash before a null": ('id,text\n1,"a\\\\b"\n2,\\N\n', ['row 2, column "text"', "--dialect"]),
    "rows inside quotes": ('id\ttext\n1\t"a\n2\tb"\n', ["row 2, column 2", "--dialect"]),
    "same name twice": ("id,likes,Likes\n1,2,3\n", ["columns 2 and 3"]),
    "differing duplicates": ("id,likes\n1,2\n5,5\n1,3\n", ["rows 2 and 4", "--duplicates"]),
    "no header": ("1,2\n3,4\n", ["--id", "--names"]),
    "only ids": ("id\n1\n", ["no other column"]),
    "empty": ("", ["empty"]),
    "too many cells": ("id,likes\n1" + ",2" * 20000, ["row 2", "too many cells"]),
    "not utf-8": ("id,text\n1,a\n2,你好\n".encode("gb18030"), ["line 3", "--encoding"]),
    "cut character": ("id,text\r1,好".encode()[:-1], ["line 2", "--encoding"]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_posts(target, name):
    assert "Imported 2 rows" in target.load(SPELLINGS[name]).stdout
    assert target.contents() == TWO_POSTS


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_its_cause(target, name):
    content, phrases = REFUSALS[name]
    message = target.refusal(content)
    for phrase in [*phrases, "nothing was imported"]:
        assert phrase in message


@pytest.mark.parametrize("options, phrase", [
    (["--columns", "shares=n"], 'no column "shares"; its columns are "id", "likes", "views"'),
    (["--columns", "likes=n,views=n"], 'would both be "n"'),
    (["--columns", "likes="], "needs a name"),
    (["--columns", ""], "takes names"),
    (["--columns", "likes", "--text", "views"], "not imported"),
    (["--id", "mid"], 'column "mid"'),
    (["--names", "a,b,c"], "no id column"),
    (["--encoding", "runes"], "not an encoding"),
    (["--delimiter", ";;"], "one ASCII character"),
    (["--type", "string"], "one value"),
    (["--existing", "maybe"], "update|keep|refuse"),
])
def test_options_that_do_not_fit(target, options, phrase):
    assert phrase in target.refusal(SPELLINGS["plain"], *options)


@pytest.mark.parametrize("pattern", ["post", "*:*", "*{column}", "{column}.*.{column}"])
def test_bad_patterns(target, pattern):
    assert "pattern" in target.refusal(SPELLINGS["plain"], into=pattern)


def test_ids_keep_their_digits_and_counts_their_range(target):
    ids = ["7", "007", "0", "9007199254740993", "18446744073709551615", "123456789012345678901234567890"]
    target.load("id,low,high\n" + "".join(f"{id},{-2**63},{2**63 - 1}\n" for id in ids))
    assert target.contents() == {f"post:{id}": {"low": str(-2**63), "high": str(2**63 - 1)} for id in ids}


def test_ids_that_look_rounded_draw_a_warning(target):
    rows = "id,n\n" + "".join(f"51000000000000{tens}0,1\n" for tens in range(10))
    assert "spreadsheet" in target.load(rows).stderr
    assert "spreadsheet" not in target.load(rows + "5100000000000001,1\n").stderr


def test_columns_are_chosen_and_renamed(target):
    target.load('内容,编号,赞,"a,b",Views\n"一\n""二""",71,4,1,9\n666,72,5\n',
                "--id", "编号", "--columns", '赞=Likes,"a,b=c",views')
    assert target.contents() == {"post:71": {"Likes": "4", "c": "1", "views": "9"}, "post:72": {"Likes": "5"}}


def test_text_is_kept_as_it_is(target):
    texts = {'"a, ""b""\r\nc"': 'a, "b"\r\nc', '5" disk': '5" disk', "'Tis": "'Tis", '"NULL"': "NULL",
             "C:\\new": "C:\\new", '" x "': " x ", "1.5": "1.5", "2024-05-01 10:00": "2024-05-01 10:00"}
    target.load("id,postText\n" + "".join(f"{id},{cell}\n" for id, cell in enumerate(texts)))
    assert target.contents() == {f"post:{id}": {"postText": text} for id, text in enumerate(texts.values())}


def test_declared_text_and_text_ids(target):
    target.load("name,code\nann,007\n-1,12.0\nbo,x\n", "--id", "name", "--text-ids", "--text", "code")
    assert target.contents() == {"post:ann": {"code": "007"}, "post:-1": {"code": "12.0"},
                                 "post:bo": {"code": "x"}}


@pytest.mark.parametrize("content, options", [
    ('1\t"a"\\\tb\\\nc\\\\ \\0\t\\N\n2\t\\\\N\t5\n', ["--names", "id,text,likes"]),
    ('id\ttext\tlikes\n1\t"a"\\tb\\nc\\\\ \\0\tNULL\n2\t\\\\N\t5\n', []),
    ('1,"\\"a\\"\tb\nc\\\\ \\0",\\N\r\n2,"\\\\N","5"\r\n', ["--names", "id,text,likes"]),
], ids=["outfile", "batch", "outfile with quotes"])
def test_mysql_escapes(target, content, options):
    target.load(content, "--dialect", "mysql", *options)
    assert target.contents() == {"post:1": {"text": '"a"\tb\nc\\ \0'},
                                 "post:2": {"text": "\\N", "likes": "5"}}


def test_a_backslash_is_text_in_the_csv_dialect(target):
    target.load("id\tpath\n1\tC:\\new\n", "--dialect", "csv")
    assert target.contents() == {"post:1": {"path": "C:\\new"}}


@pytest.mark.parametrize("delimiter, options", [(",", []), ("\t", []), (":", ["--delimiter", ":"])])
def test_no_header(target, delimiter, options):
    target.load("71,4,-2\n72,\\N,17\n".replace(",", delimiter), "--names", "id,likes,views", *options)
    assert target.contents() == TWO_POSTS


@pytest.mark.parametrize("encoding, text", [
    ("UTF-8", "算盘🧮"), ("GB18030", "算盘🧮"), ("UTF-16", "算盘🧮"), ("CP1252", "é€"), ("CP1255", "שלום")])
def test_encodings_across_chunks(target, encoding, text):
    target.load(f"id,text\n1,{text * 200_000}".encode(encoding), "--encoding", encoding)
    assert target.contents() == {"post:1": {"text": text * 200_000}}


def test_an_endless_quote_is_refused_at_the_limit(target):
    assert "longer than 64 MiB" in target.refusal(b'id,text\n1,"' + b"x" * (65 << 20))


def test_standard_input(target):
    result = target.succeed("import", "-", "--into", "post:*", input=SPELLINGS["mysql batch"])
    assert "Reading: 2 rows" in result.stderr and "Writing: 2 rows" in result.stderr
    assert target.contents() == TWO_POSTS


def test_string_counters(target):
    target.load(SPELLINGS["plain"], "--type", "string", "--columns", "views", into="views:{*}")
    assert target.contents() == {"views:{71}": "-2", "views:{72}": "17"}
    assert target.client("INCR", "views:{72}") == 18


def test_sibling_counters(target):
    target.load(SPELLINGS["plain"], "--columns", "likes=like,views=view", into="*.{column}")
    assert target.contents() == {"71.like": "4", "71.view": "-2", "72.view": "17"}


@pytest.mark.parametrize("choice, expected", [("first", {"a": "1"}), ("last", {"b": "3"})])
def test_duplicates(target, choice, expected):
    result = target.load("id,a,b\n9,1,\n8,0,\n9,2,2\n9,,3\n", "--duplicates", choice)
    assert "left out 2 rows" in result.stderr
    assert target.contents() == {"post:8": {"a": "0"}, "post:9": expected}


@pytest.mark.parametrize("options, winner", [([], "17"), (["--existing", "keep"], "99")])
def test_existing_values(target, options, winner):
    target.client.load([("HSET", "post:72", "views", 99, "likes", 1), ("SET", "72.views", 99)])
    assert "1 of the keys existed" in target.load(SPELLINGS["plain"], *options).stderr
    target.load(SPELLINGS["plain"], *options, into="*.{column}")
    assert target.contents() == {**TWO_POSTS, "post:72": {"likes": "1", "views": winner},
                                 "71.likes": "4", "71.views": "-2", "72.views": winner}


def test_keys_are_checked_before_any_is_written(target):
    target.client.load([("SET", "post:72", 1), ("HSET", "72.views", "a", 1)])
    plain = SPELLINGS["plain"]
    assert '"post:72" holds a string' in target.refusal(plain)
    assert '"72.views" holds a hash' in target.refusal(plain, into="*.{column}")
    assert "exists already" in target.refusal(plain, "--type", "string", "--columns", "views",
                                              "--existing", "refuse")


def test_dry_run(target):
    assert "Would import 2 rows" in target.load(SPELLINGS["plain"], "--dry-run").stdout
    assert target.contents() == {}


def test_a_fault_in_the_last_of_many_rows_leaves_nothing(target):
    rows = "".join(f"{id},1\n" for id in range(200_000))
    assert "row 200002" in target.refusal(f"id,likes\n{rows}200000,many\n")


def test_a_file_larger_than_the_sorter_holds(target):
    """The long cells fill several runs, across which the last of each id's rows must win."""
    generator = random.Random(1)
    rows = [(generator.randrange(3000) ** 5, number) for number in range(9000)]
    padding = "x" * 9000
    target.load("id,number,padding\n" + "".join(f"{id},{number},{padding}\n" for id, number in rows),
                "--duplicates", "last")
    assert target.contents() == {f"post:{id}": {"number": str(number), "padding": padding}
                                 for id, number in rows}


def test_missing_file_and_missing_temporary_folder(target):
    missing = target.folder / "missing"
    assert "No such file" in target.run("import", missing, "--into", "post:*").stderr
    result = target.run("import", target.file(SPELLINGS["plain"]), "--into", "post:*",
                        env={**os.environ, "TMPDIR": str(missing)})
    assert result.returncode == 1 and "TMPDIR" in result.stderr
