"""First inputs for the targets. Commands come from the oracle test's workload; files from running them."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from support.resp import as_dict, encode, to_bytes
from support.server import Server
from workload.dice import Dice
from workload.duel import FAMILIES
from workload.family import Family

STREAM = """12 XADD s #-1 a # b text\nXGROUP CREATE s g 0\nXREADGROUP GROUP g c COUNT 7 STREAMS s >
XACK s g 2-1\nXDEL s 3-1"""
LIBRARY = r"""FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function(k) return k[1] end)" """
# Each form of each type, some of which take more commands than the workload gives a seed. See rig_run.
SHAPES = [
    "70 SET n:# #\n9 SET n:^ -^\n5 PEXPIRE n:# #000",
    "TABLE CREATE *.a\nTABLE CREATE *.b\n9 INCR #.a\n9 SET ^.b ^",
    "20 HSET post:# likes # time 17000000#\n3 HDEL post:# likes\nTABLE INDEX post:* ADD likes",
    "TABLE CREATE text:* TEXT\n9 SET text:# 'a post of some length, number #'",
    "5 RPUSH l # ^", "140 RPUSH l #\nLSET l 9 text",
    "9 SADD s ^", "140 SADD s #\nSADD s text", "9 SADD s t#",
    "9 ZADD z #.5 m# # ^", "140 ZADD z # #",
    "5 HSET h f# #\n2 HPEXPIRE h #000 FIELDS 1 f#", "135 HSET h # v",
    "9 PFADD p ^\nSETRANGE r 9 text\nSELECT 1\nSET k v\nSWAPDB 0 1\nRENAME k j\nSELECT 0",
    STREAM, LIBRARY,
]
SCENES = [
    "@long\n2100 ZADD z ^ m#\n@save\n20 ZREM z m#\nZPOPMIN z 300",
    "@long\n900 RPUSH l a-text-of-some-length-#\n@save\n9 LPOP l 50",
    "@long\n900 SET n:# ^\n@spill\n@save\n9 INCR n:#0\n@spill\nTABLE DROP n:*\nKEYS n:1*\nSCAN 0",
    "TABLE CREATE n:*\n64 SET n:#0 #\n@spill\nSET n:5 5\n63 SET n:#000 #\nDEL n:5\nSET n:64000 1\n@spill",
    "GEOADD g 13 38 a 15 37 b\nGEOPOS g a\nGEOSEARCH g FROMMEMBER a BYRADIUS 300 km ASC WITHDIST WITHHASH",
    "HELLO 3\nSSUBSCRIBE c\nSPUBLISH c m\nPUBSUB SHARDCHANNELS\nSUNSUBSCRIBE\nUNSUBSCRIBE\nMULTI\nDISCARD",
    "BLPOP l 0\n@other\nRPUSH l a b\nBZPOPMIN z 1\n@sleep 2000",
    "XREAD BLOCK 0 STREAMS s $\n@other\nXADD s * a 1",
    "PSUBSCRIBE *\n@other\nHELLO 3\nCLIENT TRACKING ON\nSUBSCRIBE c\nGET k\nSET k 1 PX 5\nPUBLISH c m",
    "WATCH k\nMULTI\nINCR k\nEXEC\nMONITOR\n@other\nCLIENT LIST\nCOMMAND GETKEYS GET k\nCLIENT PAUSE 5",
    "EVAL \"return redis.call('incrby', KEYS[1], ARGV[1])\" 1 k 5",
    f"{LIBRARY}\nFCALL f 1 k\nFUNCTION DUMP",
]
# What the workload hardly asks of those shapes, by their key.
SEQUELS = {
    "n:": "SCAN 0 COUNT 3\nRANDOMKEY\nTABLE INDEX n:* ADD value\n70 INCRBY n:# ^\nTABLE TOP n:* value 3\n"
          "TABLE QUERY n:* WHERE value > 5 SUM value\nTABLE INFO n:*\nTABLE LIST",
    " l ": "COPY l m\nLREM l 0 7\nSORT m LIMIT 1 5 BY n:* GET #\nBRPOPLPUSH l m 1\nOBJECT ENCODING l",
    "SADD": "COPY s t\nSPOP s 3\nSRANDMEMBER s 5\nSSCAN s 0\nSDIFFSTORE u t s\nSINTER s t\n99 SREM s #",
    "ZADD": "COPY z y\nZSCAN z 0\nZPOPMAX y 3\nZDIFF 2 z y WITHSCORES\nZINTERSTORE x 2 z y\nSORT z ALPHA",
    "HSET h": "COPY h i\nHSCAN h 0\nHEXPIRE h 1 FIELDS 1 f2\nHTTL h FIELDS 1 f1\n@sleep 1500\nHRANDFIELD h",
    "XADD": "XCLAIM s g d 0 1-1 4-1\nXAUTOCLAIM s g e 0 0\nCOPY s t\nXINFO STREAM s FULL\nXPENDING s g\n"
            "XGROUP SETID s g 2\nXGROUP DELCONSUMER s g e\nXINFO GROUPS s\nXGROUP DESTROY t g",
}
QUERIES = [
    "TOP post:* likes 10",
    "QUERY post:* RANGE (5 300 WHERE likes > 9 DESC LIMIT 2 9 RETURN 2 time title",
    "QUERY post:* WHERE author IN 2 7 9 SORTBY likes ASC LIMIT 0 5 CURSOR 3:70 FETCH n:* FETCH post:*->time",
    "QUERY n:* FROM zset WHERE value BETWEEN -900 9 COUNT SUM value MIN value PARTIAL",
    "QUERY post:* IDS 3 1 007 9 WHERE likes != 3 WHERE time <= 0 MAX likes",
    "QUERY n:* SORTBY value PARTIAL UNSORTED LIMIT 0 9",
    "QUERY n:* WHERE value INKEY list EXPLAIN",
    "QUERY post:* FROM set WHERE likes = 3 WHERE author >= 7 WHERE time < 9 CURSOR 0 LIMIT 0 2",
]
BALLOT = {"term": 1, "rank": [1, 2], "complete": True, "has_keys": False}
ETCD = {
    "map": {"format": 1, "id": 1, "version": 2, "shards": {"a": {"slots": "0-99 200", "drained": False}},
            "move": {"from": "a", "to": "b", "slots": "5", "attempt": 1, "term": 1}},
    "shards/a": {"term": 1, "history": 2, "floor": [1, 2], "host": "a.example", "port": 1},
    "nodes/n": {"shard": "a", "host": "::1", "port": 1, "wants_lead": False, "settled_version": 1,
                "taken_percent": 0, "trouble": "", "ballot": BALLOT},
    "primaries/a": "n", "turn": "n",
}
TEXTS: dict[str, list[str | bytes]] = {
    "requests": [b"\0" + encode("SET", "key", "v" * 120) + b"GET \"a\\x41\\n\" 'b\\''\r\n", b"\xff*1\r\n$1"],
    "acl": ["on >pw ~a:* %R~b* &c +@read -get +client|list +select|0 (+set ~k) nopass\nSET k v\n"
            "PUBLISH c m\nSORT a:1 BY w\nCLIENT LIST\nPSUBSCRIBE c",
            f"reset allkeys allchannels +@all -client #{'0' * 64}\nGET k"],
    "schedule": ["30 2 * * sat-sun Europe/Berlin\n774744000", "@weekly Australia/Lord_Howe\n792888000",
                 "CRON_TZ=America/Santiago */5 0-3,23 1/2 jan-oct *\n9", "@every 1h30m\n0",
                 "0 0 29 2 1 Africa/Casablanca\n1"],
    "patterns": ["u:{7}:*x\nu:{7}:0042x", "[a-c]?\\**[^x]\nab*cd", "a*b*c\na7b:likesc", "*\n0-99 200",
                 "\n-1.5e300"],
    "csv": ['\0id,n\r\n1,"a ""b""\n"\n2,NULL\n3,1.2E+18', "\6a\tb\\\tc\n\\N\t'=1\t12.0\n", "\0'2.2万"],
    "queries": [*QUERIES],
    "packing": [b">i2Bc0sd!4xH\n\x00\x01\x02ab\x00" + bytes(16), b'b\n{"a":[1,2.5,null]}',
                b"fl\n\x82\xa1a\x93\x01\xcb" + bytes(8) + b"\xc0\xd1\x01\x02\xda\x00\x01x"],
    "frames": [bytes([0x60, 1, 6, 255, 0, 0, 0, 0x41, 1, 0, 0, 0, 0, 0x44, 9, 1, 1, 70, 0, 2, 0, 0, 0])],
    "wire": [b"\xa0\xc8" + b"text " * 40 + b"\x05\x09some more"],
    "etcd": ["\n".join(f"/suanpan/c/{key} {json.dumps(value)}" for key, value in ETCD.items()),
             '{"header":{"revision":"1"},"kvs":[{"key":"L3N1YW5wYW4vYy90dXJu","value":"MQ==","lease":"1"}]}'],
}


def inline(arguments: Sequence[bytes]) -> str:
    def word(argument: bytes) -> str:
        if argument and all(32 < byte < 127 and byte not in b"\"'" for byte in argument):
            return argument.decode()
        return '"' + "".join(f"\\x{byte:02x}" for byte in argument[:20]) + '"'
    return " ".join(word(argument[:70]) for argument in arguments[:24]) + "\n"


def as_table(family: Family, dice: Dice) -> str:
    """Commands that pack and index one of its patterns, if that can be done."""
    if family.type not in ("string", "hash"):
        return ""
    pattern = dice.pattern(family.type)
    form, column = ("HASH like", "like") if family.type == "hash" else ("", "value")
    return f"TABLE CREATE '{pattern}' {form}\nTABLE INDEX '{pattern}' ADD {column}\n"


def scripts() -> Iterator[str]:
    """For each maker of the workload, a few of its commands among others of its family."""
    for family in FAMILIES:
        for number, (maker, _, _) in enumerate(family.makers * 2):
            dice = Dice(f"{family.type} {number}", FAMILIES, False, (8, 0))
            others, weights, _ = zip(*family.makers)
            made = [make(dice) for make in (*dice.choices(others, weights, k=6), maker, maker)]
            commands = [one for some in made for one in (some if isinstance(some, list) else [some])]
            lines = [inline(command.arguments) for command in commands[:12]]
            if number >= len(family.makers):
                lines.insert(len(lines) // 2, dice.choice(["@save\n", "@spill\n", "@sleep 99999999\n"]))
                lines.insert(0, as_table(family, dice))
            yield "".join(lines)
    yield from (shape + ending for shape in SHAPES for ending in ("", "\n@spill"))
    yield from (f"{shape}\n{more}" for shape in SHAPES for sign, more in SEQUELS.items() if sign in shape)
    yield from SCENES


@contextlib.contextmanager
def running(program: Path | str, *options: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.closing(Server(program, Path(folder), ["--bind", "127.0.0.1", *options])) as server:
            server.start()
            yield server


def unrolled(shape: str) -> Iterator[str]:
    for line in shape.splitlines():
        rounds, _, rest = line.partition(" ")
        if not rounds.isdigit():
            yield line
            continue
        for number in range(1, int(rounds) + 1):
            yield rest.replace("#", str(number)).replace("^", str(7 ** number % 2 ** 63))


def of_redis() -> Iterator[tuple[str, bytes]]:
    """Only Redis writes the compact encodings. The targets add the checksums."""
    with running("redis-server", "--hll-sparse-max-bytes", "200") as redis:
        client = redis.client()
        for shape in (*SHAPES, "SET k " + "squeeze" * 30, "99 PFADD p #", "3 SET n:# 70000 EX 9999"):
            for line in ("FLUSHALL", "FUNCTION FLUSH", *unrolled(shape), "SAVE"):
                client.send(f"{line}\n".encode())
                client.read()
            yield "rdb", (redis.dir / "dump.rdb").read_bytes()[:-8]
            yield from (("payload", client("DUMP", key)[:-8]) for key in client("KEYS", "*")[:2])
            yield "payload", client("FUNCTION", "DUMP")[:-8]
            yield "sketch", (client("GET", "p") or b"")[:200]


def of_settings(build: Path) -> Iterator[str]:
    with running(build / "suanpan-server") as server:
        lines = [inline(pair) for pair in as_dict(server.client()("CONFIG", "GET", "*")).items()
                 if pair[0] not in (b"dir", b"port") and b"engine" not in pair[0]]
    for at in range(0, len(lines), 6):
        some = "".join(lines[at:at + 6])
        yield f"# a comment\r\n{some}save 1 2\nuser b on\ninclude x\n\f{some}save ''\f{lines[at]}user c off\n"


def sow(build: Path, corpus: Path) -> None:
    """Fills a folder NAME-seeds for each target. `build` is the ordinary one, with the fuzzer in fuzz/."""
    seeds = [(target, text) for target, texts in TEXTS.items() for text in texts]
    seeds += [("commands", script) for script in scripts()]
    seeds += [("config", text) for text in of_settings(build)]
    seeds += [("zone", (Path("/usr/share/zoneinfo") / name).read_bytes())
              for name in ("UTC", "Europe/Berlin", "Asia/Shanghai", "Australia/Lord_Howe", "America/Nuuk")]
    seeds += of_redis()
    for folder in corpus.glob("*-seeds"):
        shutil.rmtree(folder)
    for target in {"log", "snapshot", "cold", *dict(seeds)}:
        (corpus / f"{target}-seeds").mkdir(parents=True)
    for number, (target, seed) in enumerate(seeds):
        (corpus / f"{target}-seeds" / str(number)).write_bytes(to_bytes(seed))
    subprocess.run([build / "fuzz/fuzz", "--target=sow", "-runs=0", "-verbosity=0", "commands-seeds"],
                   cwd=corpus, check=True)
