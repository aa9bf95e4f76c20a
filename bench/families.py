"""Every family of commands as cases: what is loaded, and what is then timed on it."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

from bench.cases import PAYLOAD, Case, Group

read = Case
write = partial(Case, writes=True)
once = partial(Case, writes=True, once=True)

HOUR = 3600
FAR_FUTURE = 4_000_000_000


def whole_key(prefix: str, id: str, work: int) -> tuple[Case, ...]:
    """What takes a key of any type. The last leaves none of those that it met."""
    key, same = f"{prefix}:{{id{id}}}", f"{prefix}:{{same{id}}}"
    return (
        read(f"DUMP {key}", work=work),
        once(f"RESTORE restored-{key} 0 {PAYLOAD}", work=work),
        once(f"DEL restored-{key}", work=work),
        once(f"COPY {key} copied-{same}", work=work),
        once(f"UNLINK copied-{key}", work=work),
        once(f"RENAME {key} renamed-{same}", work=2),
        once(f"MOVE renamed-{key} 1", work=2),
    )


def keys_and_expiry(key: str, absent: str) -> tuple[Case, ...]:
    return (
        read(f"EXISTS {key}"),
        read(f"GET {absent}", "GET of a missing key", allows_nil=True),
        read(f"TYPE {key}"),
        read(f"TOUCH {key}"),
        read(f"OBJECT ENCODING {key}"),
        read("RANDOMKEY"),
        read("SCAN 0 COUNT 100", work=20),
        write(f"EXPIRE {key} {HOUR}"),
        read(f"TTL {key}"),
        read(f"PEXPIRETIME {key}"),
        write(f"PEXPIREAT {key} {FAR_FUTURE}000"),
        write(f"GETEX {key} EX {HOUR}"),
        once(f"PERSIST {key}"),
    )


def plain_strings(key: str, value: str, work: int) -> tuple[Case, ...]:
    return (
        read(f"GET {key}", work=work),
        read(f"MGET {{repeat:10}} {key}", "MGET of 10", work=5 * work),
        read(f"STRLEN {key}"),
        read(f"GETRANGE {key} 0 9"),
        write(f"SET {key} {value}", work=work),
        write(f"GETSET {key} {value}1", work=work),
        write(f"MSET {{repeat:10}} {key} {value}", "MSET of 10", work=10 * work),
        once(f"SETNX new-{key} {value}", work=work),
        once(f"GETDEL new-{key}", work=work),
        once(f"SET lock-{key} {value} NX EX {HOUR}", work=work),
        write(f"SETEX lock-{key} {HOUR} {value}1", work=work),
    )


def counters(rows: int) -> Group:
    key = "likes:{id}"
    return Group("counters", rows, (f"SET {key} {{count}}",), (
        *plain_strings(key, "{number:1000}", 1),
        write(f"INCR {key}"),
        write(f"INCRBY {key} {{number:1000}}"),
        write(f"DECR {key}"),
        write(f"DECRBY {key} {{number:1000}}"),
        once("INCR views:{id}", "INCR of a new key"),
        once("MSETNX {repeat:4} shares:{id} 1", "MSETNX of 4", work=4),
        write(f"MULTI ; INCR {key} ; EXPIRE likes:{{same}} {HOUR} ; EXEC", work=3),
        write(f"WATCH {key} ; GET likes:{{same}} ; MULTI ; SET likes:{{same}} 7 ; EXEC", work=3,
              allows_nil=True),
        read(f"MULTI ; GET {key} ; DISCARD"),
        *keys_and_expiry(key, "likes:{id}1"),
        *whole_key("likes", "", 1),
        write("INCRBYFLOAT views:{id} 0.25", work=2),
    ))


def texts(name: str, keys: int, size: int, prefix: str, id: str, *more: Case) -> Group:
    key, value, work = f"{prefix}:{{id{id}}}", f"{{text:{size}}}", 1 + size // 200
    return Group(name, keys, (f"SET {key} {value}",), (
        *plain_strings(key, value, work),
        write(f"SETRANGE {key} 8 {{text:8}}"),
        write(f"APPEND {key} {{text:8}}"),
        *more,
        *whole_key(prefix, id, work),
    ))


def strings(rows: int) -> list[Group]:
    session = "session:{id|word}"
    return [
        counters(rows),
        texts("32 bytes", rows // 2, 32, "session", "|word", read(f"LCS {session} {session}", work=5),
              *keys_and_expiry(session, "nobody:{id|word}")),
        texts("200 bytes by id", rows // 4, 200, "post", ""),
        texts("10 KB", max(rows // 100, 10), 10_000, "page", "|word"),
    ]


def bitmaps(rows: int, name: str, size: int) -> Group:
    key, bit, work = "bits:{id|word}", f"{{number:{8 * size}}}", 1 + size // 1000
    return Group(name, max(rows // (4 + size // 64), 10), (f"SET {key} {{text:{size}}}",), (
        read(f"GETBIT {key} {bit}"),
        read(f"BITCOUNT {key}", work=work),
        read(f"BITPOS {key} 1 {{number:{size}}}"),
        read(f"BITFIELD_RO {key} GET u8 {bit}"),
        write(f"SETBIT {key} {bit} {{number:2}}"),
        write(f"BITFIELD {key} INCRBY u8 #{{number:{size}}} 1"),
        write(f"BITOP AND result {key} {key}", work=4 * work),
        write(f"BITOP NOT result {key}", work=4 * work),
    ))


@dataclass(frozen=True)
class Members:
    """How many a collection has, and their placeholders."""
    size: int
    are_texts: bool

    @property
    def name(self) -> str:
        return f"{self.size:,} {'texts' if self.are_texts else 'ids'}"

    def spell(self, placeholder: str) -> str:
        return f"{{{placeholder}{'|word' if self.are_texts else ''}}}"

    @property
    def present(self) -> str:
        return self.spell(f"member:{self.size}")

    @property
    def all(self) -> int:
        """The work of going through them."""
        return max(self.size // 10, 1)

    def keys(self, rows: int) -> int:
        return max(rows // self.size, 10)


def hash_commands(key: str, field: str, new: str, value: str, work: int) -> tuple[Case, ...]:
    return (
        read(f"HGET {key} {field}"),
        read(f"HMGET {key} {{repeat:4}} {field}", "HMGET of 4"),
        read(f"HEXISTS {key} {field}"),
        read(f"HLEN {key}"),
        read(f"HSTRLEN {key} {field}"),
        read(f"HGETALL {key}", work=2 * work),
        read(f"HKEYS {key}", work=work),
        read(f"HVALS {key}", work=work),
        read(f"HRANDFIELD {key}"),
        read(f"HSCAN {key} 0"),
        write(f"HSET {key} {field} {value}"),
        write(f"HINCRBY {key} {field} 1"),
        write(f"HSETNX {key} {new} 1"),
        write(f"HDEL {key} {new}"),
    )


def counter_hashes(rows: int) -> Group:
    fields = "reposts {count} comments {count} likes {count} views {count}"
    return Group("hashes of 4 counters", rows // 2, (f"HSET post:{{id}} {fields}",), (
        *hash_commands("post:{id}", "likes", "shares", "{number:1000}", 1),
        write(f"HMSET post:{{id}} {fields}", "HMSET of 4"),
        *whole_key("post", "", 2),
    ))


def hashes(rows: int, members: Members) -> Group:
    key, field = "hash:{id}", members.present
    load = f"HSET {key} {{repeat:{members.size}}} {members.spell('member')} {{count}}"
    return Group(f"hashes of {members.name}", members.keys(rows), (load,), (
        *hash_commands(key, field, members.spell("any"), "{number:1000}", members.all),
        write(f"HINCRBYFLOAT {key} {field} 0.25", work=2),
        *whole_key("hash", "", 4 * members.all),
    ))


def timed_hashes(rows: int, members: Members) -> Group:
    """Some of the fields get deadlines."""
    key, field, next = "hash:{id}", members.present, members.spell("next")
    return replace(hashes(rows, members), name=f"timed hashes of {members.name}", cases=(
        write(f"HEXPIRE {key} {HOUR} FIELDS 1 {next}", work=2),
        read(f"HTTL {key} FIELDS 1 {field}"),
        write(f"HGETEX {key} EX {2 * HOUR} FIELDS 1 {field}", work=2),
        write(f"HSETEX {key} EX {HOUR} FIELDS 1 {field} 5", work=2),
        write(f"HPERSIST {key} FIELDS 1 {next}", work=2),
        write(f"HGETDEL {key} FIELDS 1 {next}", work=2, allows_nil=True),
        *whole_key("hash", "", 4 * members.all),
    ))


def lists(rows: int, members: Members) -> Group:
    key, new, size, all = "list:{id}", members.spell("any"), members.size, members.all
    load = f"RPUSH {key} {{repeat:{size}}} {members.spell('member')}"
    return Group(f"lists of {members.name}", members.keys(rows), (load,), (
        read(f"LLEN {key}"),
        read(f"LINDEX {key} {{number:{size}}}"),
        read(f"LRANGE {key} 0 9", "LRANGE of 10"),
        read(f"LRANGE {key} 0 -1", "LRANGE of all", work=all),
        read(f"LPOS {key} {members.present}", work=all),
        read(f"SORT {key}{' ALPHA' * members.are_texts} LIMIT 0 10", work=4 * all),
        write(f"LINSERT {key} BEFORE {members.spell('next')} {new}", work=all),
        write(f"LREM {key} -1 {members.spell('next')}", work=all),
        write(f"LSET {key} {{number:{size}}} {new}"),
        write(f"LPUSH {key} {new}"),
        write(f"RPOP {key}"),
        write(f"RPUSH {key} {new}"),
        write(f"LPOP {key}"),
        write(f"LPUSH {key} {new} ; LTRIM list:{{same}} 0 {size - 1}", work=2),
        write(f"LMOVE {key} {key} LEFT RIGHT", work=4),
        write(f"RPUSHX {key} {{repeat:10}} {new}", "RPUSHX of 10", work=10),
        write(f"BLPOP {key} 1", work=2),
        write(f"LMPOP 1 {key} RIGHT", work=2),
        *whole_key("list", "", all),
    ))


def sets(rows: int, members: Members) -> Group:
    """Any two share a tenth of their members."""
    key, new, all = "set:{id}", members.spell("any"), members.all
    shared = max(members.size // 10, 1)
    maybe = members.spell(f"member:{2 * members.size}")
    load = (f"SADD {key} {{repeat:{members.size - shared}}} {members.spell('member')}",
            f"SADD {key} {{repeat:{shared}}} {members.spell('popular')}")
    return Group(f"sets of {members.name}", members.keys(rows), load, (
        read(f"SISMEMBER {key} {maybe}"),
        read(f"SMISMEMBER {key} {{repeat:10}} {maybe}", "SMISMEMBER of 10", work=3),
        read(f"SCARD {key}"),
        read(f"SMEMBERS {key}", work=all),
        read(f"SRANDMEMBER {key}"),
        read(f"SRANDMEMBER {key} 10", "SRANDMEMBER of 10", work=3),
        read(f"SSCAN {key} 0"),
        read(f"SINTER {key} {key}", work=all),
        read(f"SINTERCARD 2 {key} {key}", work=all),
        read(f"SUNION {key} {key}", work=4 * all),
        read(f"SDIFF {key} {key}", work=3 * all),
        write(f"SINTERSTORE result {key} {key}", work=2 * all),
        write(f"SUNIONSTORE result {key} {key}", work=6 * all),
        write(f"SDIFFSTORE result {key} {key}", work=4 * all),
        write(f"SADD {key} {new}"),
        write(f"SREM {key} {new}"),
        write(f"SMOVE {key} done:{{same}} {members.spell('next')}", work=2),
        write(f"SPOP {key}"),
        *whole_key("set", "", 2 * all),
    ))


def sorted_sets(rows: int, members: Members) -> Group:
    key, member, new, all = "zset:{id}", members.present, members.spell("any"), members.all
    load = f"ZADD {key} {{repeat:{members.size}}} {{time}} {members.spell('member')}"
    early = "170{number:10}000000"
    return Group(f"sorted sets of {members.name}", members.keys(rows), (load,), (
        read(f"ZSCORE {key} {member}"),
        read(f"ZMSCORE {key} {{repeat:10}} {member}", "ZMSCORE of 10", work=3),
        read(f"ZCARD {key}"),
        read(f"ZCOUNT {key} {early} {{time}}"),
        read(f"ZRANK {key} {member}"),
        read(f"ZREVRANGE {key} 0 9 WITHSCORES"),
        read(f"ZRANGE {key} 0 -1", "ZRANGE of all", work=all),
        read(f"ZRANGEBYSCORE {key} {early} +inf LIMIT 0 10"),
        read(f"ZRANDMEMBER {key}"),
        read(f"ZSCAN {key} 0"),
        read(f"ZUNION 2 {key} {key}", work=10 * all),
        read(f"ZINTER 2 {key} {key}", work=2 * all, allows_nil=True),
        read(f"ZINTERCARD 2 {key} {key}", work=2 * all),
        read(f"ZDIFF 2 {key} {key}", work=5 * all),
        write(f"ZUNIONSTORE result 2 {key} {key}", work=10 * all),
        write(f"ZINTERSTORE result 2 {key} zset:{{same}}", work=10 * all),
        write(f"ZDIFFSTORE result 2 {key} {key}", work=10 * all),
        write(f"ZRANGESTORE result {key} 0 9", work=4),
        write(f"ZINCRBY {key} {{number:100000}} {member}", work=2),
        write(f"ZADD {key} {{time}} {new}"),
        write(f"ZREM {key} {members.spell('next')}", work=2),
        write(f"ZPOPMIN {key}", work=2),
        write(f"BZPOPMAX {key} 1", work=3),
        write(f"ZMPOP 1 {key} MIN", work=3),
        write(f"ZREMRANGEBYRANK {key} 0 0", work=3),
        once(f"ZREMRANGEBYSCORE {key} 0 1710000000", work=all),
        write(f"ZADD {key} {{repeat:10}} {{time}}.{{number:1000}} {new}", "ZADD of 10 fractions", work=10),
        *whole_key("zset", "", 5 * all),
    ))


def names(rows: int, members: Members) -> Group:
    key = "names:{id}"
    load = f"ZADD {key} {{repeat:{members.size}}} 0 {{member|word}}"
    return Group(f"sorted sets of {members.size:,} equal scores", members.keys(rows // 2), (load,), (
        read(f"ZRANGEBYLEX {key} [{{text:2}} + LIMIT 0 10", allows_nil=True),
        read(f"ZLEXCOUNT {key} [{{text:2}} +"),
        write(f"ZREMRANGEBYLEX {key} [{{next|word}} [{{next|word}}", work=4),
    ))


def places(rows: int, members: Members) -> Group:
    """In an area of about 70 by 110 km."""
    key, member = "places:{id}", members.present
    point = "13.{number:10}{number:1000} 52.{number:10}{number:1000}"
    load = f"GEOADD {key} {{repeat:{members.size}}} {point} {members.spell('member')}"
    work = 2 * members.all
    return Group(f"places of {members.name}", members.keys(rows // 2), (load,), (
        read(f"GEOPOS {key} {member}"),
        read(f"GEOHASH {key} {member}"),
        read(f"GEODIST {key} {member} {member}"),
        read(f"GEOSEARCH {key} FROMMEMBER {member} BYRADIUS 10 km ASC COUNT 10 WITHDIST",
             "GEOSEARCH by radius", work=work),
        read(f"GEOSEARCH {key} FROMLONLAT {point} BYBOX 20 20 km WITHCOORD", "GEOSEARCH by box", work=work,
             allows_nil=True),
        write(f"GEOSEARCHSTORE result {key} FROMMEMBER {member} BYRADIUS 10 km", "GEOSEARCHSTORE",
              work=2 * work),
        write(f"GEOADD {key} {point} {member}", work=2),
    ))


def sketches(rows: int, name: str, elements: int) -> Group:
    key = "visitors:{id}"
    return Group(name, max(rows // elements, 10), (f"PFADD {key} {{repeat:{elements}}} {{member}}",), (
        write(f"PFADD {key} {{any}}"),
        write(f"PFADD {key} {{any|word}} ; PFCOUNT visitors:{{same}}", work=10),
        read(f"PFCOUNT {key}"),
        read(f"PFCOUNT {key} {key}", "PFCOUNT of 2", work=50),
        write(f"PFMERGE merged:{{id}} visitors:{{same}} {key}", work=200),
    ))


def streams(rows: int, members: Members) -> Group:
    key, size, all = "stream:{id}", members.size, members.all
    fields, some = "user {any} action {text:8} text {text:20}", f"{{number:{size}}}"
    return Group(f"streams of {size:,}", members.keys(rows // 2), (f"XADD {key} {{pass}}-0 {fields}",), (
        read(f"XLEN {key}"),
        read(f"XRANGE {key} {some} + COUNT 10", "XRANGE of 10", work=5),
        read(f"XREVRANGE {key} + - COUNT 1", "XREVRANGE of 1"),
        read(f"XRANGE {key} - +", "XRANGE of all", work=5 * all),
        read(f"XREAD COUNT 1 STREAMS {key} {some}"),
        write(f"XGROUP CREATE {key} group{{pass}} 0", work=max(size // 4, 1)),
        write(f"XREADGROUP GROUP group1 first COUNT 1 STREAMS {key} >", "XREADGROUP", work=2),
        read(f"XPENDING {key} group1 - + 10", work=2),
        read(f"XINFO STREAM {key}", work=3),
        read(f"XINFO GROUPS {key}", work=2, allows_nil=True),
        write(f"XCLAIM {key} group1 second 0 {{pass}}-0", work=2),
        write(f"XAUTOCLAIM {key} group1 third 0 {{pass}}-0 COUNT 1", "XAUTOCLAIM", work=2, allows_nil=True),
        write(f"XACK {key} group1 {{pass}}-0", work=4),
        once(f"XGROUP DELCONSUMER {key} group1 third", work=all),
        write(f"XDEL {key} {{pass}}-0", work=2),
        write(f"XADD {key} * {fields}", work=2),
        write(f"XADD {key} MAXLEN {size} * {fields}", work=2),
        once(f"XTRIM {key} MAXLEN {size * 9 // 10}", work=all),
        write(f"XSETID {key} {FAR_FUTURE}000-0"),
        *whole_key("stream", "", 2 * all),
    ), load_passes=size)


COUNT_SCRIPT = "return(redis.call('INCR',KEYS[1]))"  # as one word
READ_SCRIPT = "return redis.call('GET', KEYS[1])"
LOOP_SCRIPT = "local sum = 0 for i = 1, 100 do sum = sum + i end return sum"
JSON_SCRIPT = "return cjson.encode(cjson.decode(ARGV[1]))"
LIBRARY = """#!lua name=bench
redis.register_function('count', function(keys) return redis.call('INCR', keys[1]) end)"""


def digest(script: str) -> str:
    return hashlib.sha1(script.encode()).hexdigest()


def others(rows: int) -> Group:
    key, message = "likes:{id}", "{text:32}"
    document = '{"id":12345,"name":"suanpan","tags":["a","b","c"],"score":1.5}'
    scripts = (COUNT_SCRIPT, READ_SCRIPT, LOOP_SCRIPT, JSON_SCRIPT)
    return Group("1,000 counters", 1000, (f"SET {key} {{count}}",), (
        read("PING"),
        read(f"ECHO {message}"),
        read("SELECT 0"),
        read("DBSIZE"),
        read("TIME"),
        read("KEYS likes:*1", work=50),
        read(f"PUBLISH news:{{id}} {message}", "PUBLISH to nobody"),
        write(f"PUBLISH news {message}", "PUBLISH to 1", listeners=("SUBSCRIBE news",)),
        write(f"PUBLISH news {message}", "PUBLISH to 10", work=3, listeners=("SUBSCRIBE news",) * 10),
        write("PUBLISH news {text:10000}", "PUBLISH of 10 KB to 1", work=50, listeners=("SUBSCRIBE news",)),
        write(f"PUBLISH news:{{id}} {message}", "PUBLISH to a pattern", listeners=("PSUBSCRIBE news:*",)),
        write(f"SPUBLISH news {message}", "SPUBLISH to 1", listeners=("SSUBSCRIBE news",)),
        read("SUBSCRIBE news:{id} ; UNSUBSCRIBE news:{same}"),
        read("PSUBSCRIBE news:{id}* ; PUNSUBSCRIBE news:{same}*"),
        write(f"EVAL {COUNT_SCRIPT} 1 {key}", "EVAL of an INCR", work=2),
        write(f"EVALSHA {digest(COUNT_SCRIPT)} 1 {key}", "EVALSHA of an INCR", work=2),
        read(f"EVALSHA_RO {digest(READ_SCRIPT)} 1 {key}", "EVALSHA_RO of a GET", work=2),
        read(f"EVALSHA {digest(LOOP_SCRIPT)} 0", "EVALSHA of a loop", work=2),
        read(f"EVALSHA {digest(JSON_SCRIPT)} 0 {document}", "EVALSHA of JSON", work=4),
        write(f"FCALL count 1 {key}", "FCALL of an INCR", work=2),
    ), setup=(*(("SCRIPT LOAD", script) for script in scripts), ("FUNCTION LOAD", LIBRARY)))


COLLECTIONS = (hashes, timed_hashes, lists, sets, sorted_sets, names, places, streams)
SMALL, LARGE = Members(20, are_texts=False), Members(1000, are_texts=True)


def groups(rows: int) -> list[Group]:
    """`rows` is the number of keys, or of members in all, that a data set has at most."""
    return [
        *strings(rows),
        bitmaps(rows, "bitmaps of 128 bytes", 128),
        bitmaps(rows, "bitmaps of 64 KB", 65536),
        counter_hashes(rows),
        *(family(rows, members) for family in COLLECTIONS for members in (SMALL, LARGE)),
        sets(rows, Members(LARGE.size, are_texts=False)),
        sketches(rows, "sparse sketches", 100),
        sketches(rows, "dense sketches", 5000),
        others(rows),
    ]
