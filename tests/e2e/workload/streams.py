"""Stream commands. Ids are explicit, and times are not compared, since each server has its own clock."""

import weakref

from support.resp import Error, as_dict

from .family import Command, Family, pairs

HIGHEST = 2 ** 64 - 1
ODD_IDS = ["0", "0-0", "0-1", "-", "+", "$", ">", "x", "1-", "1-2-3", "5-*", "(", "(-", "(0-0", "007-01",
           " 7", f"{HIGHEST}-{HIGHEST}", f"({HIGHEST}-{HIGHEST}", HIGHEST + 1]
# Of XINFO's fields, those that every Redis 7 and 8 has, and that depend on no clock or layout.
FIELDS = set(b"length last-generated-id max-deleted-entry-id entries-added recorded-first-entry-id groups "
             b"entries first-entry last-entry name consumers pending pel-count last-delivered-id".split())
# Redis 7.4 changed how these are estimated.
ESTIMATES = {b"entries-read", b"lag"}

latest_ms = weakref.WeakKeyDictionary()


def outline(reply, kept):
    """XINFO's reply as dicts and lists, with only those fields, and without the times of deliveries."""
    if isinstance(reply, list) and not (reply and reply[0] in (b"length", b"name")):
        return [outline(item, kept) for item in reply]
    if not isinstance(reply, (list, dict)):
        return reply
    fields = {name: value for name, value in as_dict(reply).items() if name in kept}
    for name in {b"groups", b"consumers"} & fields.keys():
        fields[name] = outline(fields[name], kept)
    if isinstance(fields.get(b"pending"), list):
        fields[b"pending"] = [[*row[:-2], row[-1]] for row in fields[b"pending"]]
    return fields


def as_outlines(kept):
    return lambda ours, theirs: outline(ours, kept) == outline(theirs, kept)


def but_for_wording(ours, theirs):
    """Redis 7.2 reworded the complaint about an odd number of keys and ids."""
    return isinstance(ours, Error) and all("Unbalanced" in error.text for error in (ours, theirs))


family = Family(
    type="stream",
    patterns=["events:*"],
    read=lambda key: Command("XINFO", "STREAM", key, "FULL", "COUNT", 0, agree=as_outlines(FIELDS)),
)


def key(dice):
    return dice.key("stream")


def new_id(dice):
    latest_ms[dice] = ms = latest_ms.get(dice, 1000) + dice.choice([0, 0, 1])
    return dice.choice(ODD_IDS) if dice.chance(0.03) else dice.choice([f"{ms}-*", f"{ms}-*", ms, f"{ms}-2"])


def old_id(dice):
    if dice.chance(0.04):
        return dice.choice(ODD_IDS)
    ms = max(latest_ms.get(dice, 1000) - dice.getrandbits(dice.choice([1, 3, 5, 9])), 0)
    return dice.choice([ms, f"{ms}-0", f"{ms}-{dice.randrange(3)}"])


def bound(dice, usual):
    return dice.choice([usual, usual, old_id(dice), f"({old_id(dice)}"])


def fields(dice):
    names = dice.choice([["user", "post"]] * 5 + [["text"], ["", "", 7], range(20)])
    return pairs(names, dice.value)


def count(dice):
    return dice.options(["COUNT", dice.choice([1, 2, 5, 150, 0, -1])], chance=0.6)


def trimming(dice):
    rule = dice.choice([["MAXLEN", dice.choice([0, 3, 50, 220, -1])], ["minid", old_id(dice)]])
    return [rule[0], *dice.options(["="]), rule[1], *dice.options(["LIMIT", 5], ["MAXLEN", 1], chance=0.03)]


def group(dice):
    return dice.choice(["workers", "workers", "workers", "streams"])


def consumer(dice):
    return dice.choice(["ann", "bo", b"", b"\xff"])


def with_consumer(dice, name, make):
    """Redis 7.0 creates a consumer only when it gives it something."""
    stream, team, member = key(dice), group(dice), consumer(dice)
    command = Command(name, *make(stream, team, member), agree=but_for_wording)
    return [Command("XGROUP", "CREATECONSUMER", stream, team, member), command]


@family.command(8)
def add(dice):
    options = dice.options(["NOMKSTREAM"], trimming(dice), chance=0.1)
    return Command("XADD", key(dice), *options, new_id(dice), *fields(dice))


@family.command(0.15, wide=0.05)
def add_many(dice):
    stream = key(dice)
    return [Command("XADD", stream, new_id(dice), *fields(dice)) for _ in range(dice.randrange(250))]


@family.command(1.5)
def remove(dice):
    if dice.chance(0.3):
        return Command("XTRIM", key(dice), *trimming(dice))
    return Command("XDEL", key(dice), *dice.some(lambda: old_id(dice), 8))


@family.command(3)
def read_range(dice):
    first, last = bound(dice, "-"), bound(dice, "+")
    return dice.choice([Command("XRANGE", key(dice), first, last, *count(dice)), Command("XLEN", key(dice)),
                        Command("XREVRANGE", key(dice), last, first, *count(dice))])


@family.command(1)
def read(dice):
    keys = sorted(set(dice.some(lambda: key(dice), 3)))
    # Redis 7.4 gave "+" a meaning here.
    ids = [str(old_id(dice)).replace("+", "$") for _ in keys]
    return Command("XREAD", *count(dice), "STREAMS", *keys, *ids, agree=but_for_wording)


@family.command(0.3)
def set_id(dice):
    stream, ms = key(dice), latest_ms.get(dice, 1000)
    options = dice.options(["ENTRIESADDED", dice.choice([-1, 5, 10 ** 6])], ["MAXDELETEDID", old_id(dice)])
    return [Command("XSETID", stream, f"{ms}-{dice.randrange(500, 502)}", *options)]


@family.command(2.5)
def manage_group(dice):
    place = dice.choice([0, 0, "$", old_id(dice)])
    # Redis 8 lowers a count that is above the number of entries added.
    counted = dice.options(["ENTRIESREAD", dice.choice([-2, -1, 0])], chance=0.2)
    name, *rest = dice.choice([["CREATE", place, *dice.options(["MKSTREAM"]), *counted]] * 6 + [
        ["SETID", place, *counted], ["DESTROY"], ["DELCONSUMER", consumer(dice)]])
    return Command("XGROUP", name, key(dice), group(dice), *rest)


@family.command(4)
def read_in_group(dice):
    place = ">" if dice.chance(0.75) else dice.choice([0, str(old_id(dice)).replace("+", "$")])
    return with_consumer(dice, "XREADGROUP", lambda stream, team, member: [
        "GROUP", team, member, *count(dice), *dice.options(["NOACK"], chance=0.1), "STREAMS", stream, place])


@family.command(2)
def acknowledge(dice):
    return Command("XACK", key(dice), group(dice), *dice.some(lambda: old_id(dice), 12))


@family.command(2)
def claim(dice):
    idle = dice.choice([0, 0, 0, -1, 10 ** 9])
    if dice.chance(0.5):
        options = dice.options(["COUNT", dice.choice([0, 1, 3, 200])], ["JUSTID"], chance=0.5)
        return with_consumer(dice, "XAUTOCLAIM", lambda *names: [*names, idle, bound(dice, "-"), *options])
    options = dice.options(["FORCE"], ["JUSTID"], ["RETRYCOUNT", dice.choice([-1, 0, 7])],
                           ["IDLE", 2 * 10 ** 9], ["LASTID", old_id(dice)])
    ids = dice.some(lambda: old_id(dice), 6)
    return with_consumer(dice, "XCLAIM", lambda *names: [*names, idle, *ids, *options])


def but_for_idle_times(ours, theirs):
    def without(rows):
        return [[*row[:2], row[3]] if isinstance(row, list) and len(row) == 4 else row for row in rows]
    return isinstance(ours, list) and without(ours) == without(theirs)


@family.command(1.5)
def pending(dice):
    if dice.chance(0.3):
        return Command("XPENDING", key(dice), group(dice))
    return Command("XPENDING", key(dice), group(dice), *dice.options(["IDLE", 10 ** 9]), bound(dice, "-"),
                   bound(dice, "+"), dice.choice([-1, 2, 500]), *dice.options([consumer(dice)]),
                   agree=but_for_idle_times)


@family.command(1.5)
def describe(dice):
    name, *rest = dice.choice([["STREAM"], ["STREAM", "FULL", *count(dice)], ["GROUPS"], ["GROUPS"],
                               ["CONSUMERS", group(dice)]])
    kept = FIELDS if dice.version > (7, 2) else FIELDS | ESTIMATES
    return Command("XINFO", name, key(dice), *rest, agree=as_outlines(kept))
