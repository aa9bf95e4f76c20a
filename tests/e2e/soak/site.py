"""A social site's traffic, which Suanpan and Redis answer with the same bytes.

Its ids and members come from fixed ranges, and its lists and streams are trimmed, so its data stops growing.
"""

import io
import itertools

from support.resp import Client, encode
from support.scripts import library
from support.tables import steady_ids
from support.texts import post
from workload.duel import FAMILIES

DATABASE = 17
AUTHORS = 100
END = "end of batch"

FEED = """
local id = redis.call('INCR', KEYS[2])
redis.call('XADD', KEYS[1], 'MAXLEN', 300, id, 'post', ARGV[1])
redis.pcall('XGROUP', 'CREATE', KEYS[1], 'workers', 0)
local read = redis.call('XREADGROUP', 'GROUP', 'workers', 'w' .. id % 3, 'COUNT', 2, 'STREAMS', KEYS[1], '>')
redis.call('XACK', KEYS[1], 'workers', id - 20)
return read
"""
FUNCTIONS = library("site", like="""
    redis.call('ZADD', KEYS[2], redis.call('HINCRBY', KEYS[1], 'likes', 1), cjson.decode(ARGV[1]).id)
    return redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -501)""")
# What Redis runs in place of a query.
TOTALS = """
local count, sum = 0, 0
for _, key in ipairs(KEYS) do
    local row = redis.call('HMGET', key, 'author', 'likes')
    if row[1] then count, sum = count + 1, sum + (row[2] or 0) end
end
return {count, sum}
"""


class Site:
    def __init__(self, dice, posts):
        self.dice = dice
        self.ids = steady_ids(posts)
        self.sent = 0
        self._requests = []

    def populate(self, ours, theirs):
        ours.load([("TABLE", "CREATE", "post:*", "HASH", "author", "likes", "reposts"),
                   ("TABLE", "CREATE", "text:*", "TEXT"),
                   ("TABLE", "INDEX", "post:*", "ADD", "author"),
                   ("TABLE", "INDEX", "post:*", "ADD", "likes")])
        self.exchange(ours, theirs, encode("FUNCTION", "LOAD", FUNCTIONS))
        for start in range(0, len(self.ids), 500):
            posts = itertools.chain.from_iterable(map(self._publish, self.ids[start:start + 500]))
            self.exchange(ours, theirs, b"".join(encode(*command) for command in posts))

    def renew(self, count):
        """Requests are rendered ahead and used many times, or the test would be busier than the servers."""
        self._requests = [b"".join(encode(*command) for command in self._invent()) for _ in range(count)]

    def batch(self, count):
        self.sent += count
        return b"".join(self.dice.choices(self._requests, k=count))

    def transaction(self):
        """It counts itself, so that after a kill the server can tell how many it has kept."""
        commands = [command for _ in range(3) for command in self._invent() if len(command) > 1]
        return b"".join(encode(*command) for command in [("MULTI",), *commands, ("INCR", "kept"), ("EXEC",)])

    def exchange(self, ours, theirs, requests, meanwhile=lambda: None):
        requests += encode("ECHO", END)
        ours.send(requests)
        theirs.send(requests)
        meanwhile()
        found, expected = _read_batch(ours), _read_batch(theirs)
        if found != expected:
            for request, one, other in zip(*map(_parse, (requests, found, expected))):
                assert one == other, request

    def check_query(self, ours, theirs):
        author = self.dice.randrange(AUTHORS)
        keys = [f"post:{id}" for id in self.ids if id % AUTHORS == author]
        ours.send(encode("TABLE", "QUERY", "post:*", "WHERE", "author", "=", author, "COUNT", "SUM", "likes"))
        assert theirs("EVAL", TOTALS, len(keys), *keys) == ours.read(), f"the posts of {author}"
        top = ours("TABLE", "TOP", "post:*", "likes", 20)
        assert top[1::2] == theirs.pipeline(("HGET", key, "likes") for key in top[::2])

    def compare(self, theirs, *nodes):
        """Every key, with its deadline."""
        readers = {family.type: family.read for family in FAMILIES}
        keys = sorted(theirs("KEYS", "*"))
        for ours in nodes:
            assert set(ours.scan("COUNT", 5000)) ^ set(keys) == set()
            assert ours("DBSIZE") == len(keys)
        for start in range(0, len(keys), 1000):
            part = keys[start:start + 1000]
            types = theirs.load(("TYPE", key) for key in part)
            commands = [readers[type](key) for key, type in zip(part, types)]
            requests = b"".join(encode(*command.arguments) + encode("PEXPIRETIME", key)
                                for command, key in zip(commands, part)) + encode("ECHO", END)
            for client in (theirs, *nodes):
                client.send(requests)
            expected = _read_batch(theirs)
            for found in map(_read_batch, nodes):
                if found != expected:
                    found, replies = _parse(found), _parse(expected)
                    assert found[1::2] == replies[1::2], "deadlines differ"
                    for command, one, other in zip(commands, found[::2], replies[::2]):
                        assert command.accepts(one, other), f"{command} gives {one}, and in Redis {other}"
        return len(keys)

    def _publish(self, id):
        text = post(self.dice) + self.dice.randbytes(400)
        return [("HSET", f"post:{id}", "author", id % AUTHORS, "likes", self.dice.randrange(9)),
                ("SET", f"text:{id}", text), ("SET", f"{id}.views", 0)]

    def _invent(self):
        dice = self.dice

        def any_id():
            """Half of the traffic goes to the newest posts."""
            return self.ids[-1 - int(len(self.ids) * dice.random() ** dice.choice([1, 8]))]

        id, user, member = any_id(), dice.randrange(40), dice.choice(self.ids[:dice.choice([100, 1000])])
        later_ms = 2 ** 42 + dice.randrange(10 ** 6)
        return dice.choice([
            lambda: [("INCR", f"{id}.views"), ("HINCRBY", f"post:{id}", "reposts", 1)],
            lambda: [("MGET", *(f"{any_id()}.views" for _ in range(5))), ("GET", f"text:{id}")],
            lambda: [("HMGET", f"post:{id}", "likes", "reposts", "note"), ("STRLEN", f"text:{id}")],
            lambda: [("DEL", f"post:{id}", f"text:{id}", f"{id}.views"), *self._publish(id)],
            lambda: [("HSET", f"post:{self.ids[user]}", "note", "no longer a row")],
            lambda: [("PEXPIREAT", f"{id}.views", later_ms), ("PERSIST", f"{any_id()}.views")],
            lambda: [("FCALL", "like", 2, f"post:{id}", "trending", f'{{"id": "{id}"}}')],
            lambda: [("EVAL", FEED, 2, f"feed {user % 8}", f"fed {user % 8}", id)],
            lambda: [("MULTI",), ("LPUSH", f"timeline:{user}", dice.choice([id, id, "an advertisement"])),
                     ("LTRIM", f"timeline:{user}", 0, 10 * user), ("EXEC",)],
            lambda: [("LRANGE", f"timeline:{user}", 0, 9), ("ZREVRANGE", "trending", 0, 9, "WITHSCORES")],
            lambda: [(dice.choice(["SADD", "SREM"]), f"fans:{user % 8}", member, f"tag {member % 300}")],
            lambda: [("SINTERSTORE", f"common:{user}", f"fans:{user % 8}", f"fans:{user // 8}")],
            lambda: [("ZINCRBY", f"board:{user % 4}", 1, member), ("ZREM", f"board:{user // 10}", member)],
            lambda: [("HSET", f"profile {user % 4}", member, post(dice)),
                     ("HDEL", f"profile {user // 10}", member)],
            lambda: [("PFADD", f"visitors {user}", member), ("SETBIT", f"seen {user}", id % 9999, id & 1)],
            lambda: [("SET", f"page {user}", dice.randbytes(int(2 ** dice.uniform(4, 15))))],
        ])()


def _read_batch(client):
    """The raw replies, up to that of the ECHO."""
    replies = bytearray()
    while not replies.endswith(f"{END}\r\n".encode()):
        chunk = client.socket.recv(2 ** 18)
        assert chunk, f"the connection was closed after {bytes(replies[-200:])}"
        replies += chunk
    return replies


def _parse(data):
    reader = Client.__new__(Client)
    reader._input = io.BytesIO(data)
    return [reader.read() for _ in iter(lambda: reader._input.tell() < len(data), False)]
