"""Commands that take keys of any type, or none."""

from .family import Command, Family, as_deadlines, as_time_left, in_any_order, in_shape

family = Family()

TYPES = ["string", "hash", "list", "set", "zset", "stream"]
GLOBS = ["*", "c:*", "c:?", "c:0*", "*7", "*.like", "[1-3].*", "[^c]*2", "post:[0-9]", "*:{*}*", "c:\\*",
         "49123456789*", "*551615*", "c:007", "a:1:b:2", "", "[", "\\"]


def keys(dice):
    return dice.some(dice.key, 4)


def database(dice):
    return dice.choice([-1, 16, "one", 2 ** 31]) if dice.chance(0.1) else dice.database()


@family.command(6)
def delete(dice):
    return Command(dice.choice(["DEL", "UNLINK"]), *keys(dice))


@family.command(0.2, wide=1.2)
def delete_neighbours(dice):
    """All or most of a run of ids, which empties blocks or leaves them thin."""
    doomed = dice.neighbours(None, 300)
    share = dice.choice([1, 0.9, 0.5])
    return Command("DEL", doomed[0], *[key for key in doomed if dice.chance(share)])


@family.command(3)
def count(dice):
    return Command(dice.choice(["EXISTS", "TOUCH"]), *keys(dice))


@family.command(2)
def type_(dice):
    return Command("TYPE", dice.key())


@family.command(0.3)
def object_encoding(dice):
    return Command("OBJECT", "ENCODING", dice.key(), agree=in_shape)


@family.command(3)
def rename(dice):
    return Command(dice.choice(["RENAME", "RENAMENX"]), dice.key(), dice.key())


@family.command(2)
def copy(dice):
    options = dice.options(["REPLACE"], ["DB", database(dice)], chance=0.5)
    return Command("COPY", dice.key(), dice.key(), *options)


@family.command(1.5)
def move(dice):
    return Command("MOVE", dice.key(), database(dice))


@family.command(6)
def expire(dice):
    name, unit_ms = dice.choice([("EXPIRE", 1000), ("PEXPIRE", 1), ("EXPIREAT", 1000), ("PEXPIREAT", 1)])
    time = dice.time(unit_ms, absolute=name.endswith("AT"), past=True)
    return Command(name, dice.key(), time, *dice.options(["NX"], ["XX"], ["gt"], ["LT"], chance=0.15))


@family.command(1.5)
def persist(dice):
    return Command("PERSIST", dice.key())


@family.command(2)
def time_left(dice):
    name, unit_ms = dice.choice([("TTL", 1000), ("PTTL", 1)])
    return Command(name, dice.key(), agree=as_time_left(unit_ms))


@family.command(3)
def deadline(dice):
    name, unit_ms = dice.choice([("EXPIRETIME", 1000), ("PEXPIRETIME", 1)])
    return Command(name, dice.key(), agree=as_deadlines(unit_ms))


@family.command(1)
def dbsize(dice):
    return Command("DBSIZE")


@family.command(0.3, wide=0.03)
def keys_matching(dice):
    return Command("KEYS", dice.choice(GLOBS), agree=in_any_order)


@family.command(0.3)
def randomkey(dice):
    return Command("RANDOMKEY", agree=in_shape)


@family.command(0.2)
def bad_scan(dice):
    tail = dice.choice([["x"], [0, "COUNT", 0], [0, "COUNT", "x"], [0, "MATCH"], [0, "WHAT", 1]])
    return Command("SCAN", *tail, agree=lambda ours, theirs: isinstance(ours, list))


@family.command(0.2, wide=0.03)
def swapdb(dice):
    return Command("SWAPDB", database(dice), database(dice))


@family.command(0.06, wide=0.003)
def flush(dice):
    return Command(dice.choice(["FLUSHDB", "FLUSHDB", "FLUSHALL"]), *dice.options(["ASYNC"], ["SYNC"]))


@family.command(0.5)
def chatter(dice):
    return Command(*dice.choice([["PING"], ["PING", dice.value()], ["ECHO", dice.value()], ["UNWATCH"],
                                 ["NOSUCH", dice.key(), 1], ["OBJECT", "NOSUCH", dice.key()]]))


@family.probe
def scan_returns_every_matching_key(dice, ours, theirs):
    options = dice.options(["MATCH", dice.choice(GLOBS)], ["TYPE", dice.choice(TYPES)], chance=0.6)
    options += ["COUNT", dice.choice([100, 1000] if dice.wide else [1, 10, 1000])]
    assert set(ours.scan(*options)) == set(theirs.scan(*options)), f"SCAN {options}"


@family.probe
def randomkey_returns_a_real_key(dice, ours, theirs):
    key = ours("RANDOMKEY")
    assert theirs("EXISTS", key) if isinstance(key, bytes) else theirs("DBSIZE") == 0, f"RANDOMKEY gave {key}"
