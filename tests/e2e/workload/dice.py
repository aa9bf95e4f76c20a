"""Seeded choices of keys, values and times, biased to the edges of what a table can hold."""

import random

from support.resp import INT64_MAX, INT64_MIN

from .family import FAR_FUTURE_MS, Key

# Any later, and Redis overflows when it rounds a deadline to seconds.
LATEST_MS = INT64_MAX - 1000

AWKWARD_IDS = [
    "0", "00", "7", "07", "007", "-0", "-7", "+7", "7.0", " 7", "", "000000000042", "000000000000",
    2 ** 32 - 1, 2 ** 32, 2 ** 53 + 1, 10 ** 18, 2 ** 63 - 1, 2 ** 63, 10 ** 19 - 1,  # up to 19 digits
    10 ** 19, 2 ** 64 - 1, 2 ** 64, 2 ** 64 + 7, 10 ** 20 - 1, "7".zfill(19), "7".zfill(20),  # 20 digits
    10 ** 20, 10 ** 20 + 7, "7".zfill(21), f"0{2 ** 64 - 1}", "7".zfill(40),  # 21 and more
]
PLAIN_KEYS = [b"", b"name", b"other", b"c:", b"c:*", b"\x00\xff\r\n7", "微博:7".encode(), b"k" * 300 + b"7"]
ALMOST_INTEGERS = [
    "007", "-0", "00", "+1", " 1", "1 ", "1.0", "1e3", "0x10", "", "-", "1\0", "１",
    INT64_MAX + 1, INT64_MIN - 1, 2 ** 64, 10 ** 20,
]
FLOATS = ["0", "1", "-1", "0.5", "-0.5", "1.25", "0.1", "3.0e3", "-0.0", "1e17", "1e-17", "5e30", ".5", "5."]
BAD_FLOATS = ["inf", "-inf", "nan", "1e5000", "", " 1", "1 ", "one", "1,5"]
TEXT_LENGTHS = [1, 2, 7, 8, 19, 20, 21, 44, 45, 63, 64, 65, 127, 128, 255, 256, 257, 1000]
LONG_TEXT_LENGTHS = [4096, 16_384, 70_000]


class Dice(random.Random):
    """With `wide`, thousands of ids in few families, so that blocks split and merge; else a few hot keys.

    `version` is the oracle's (major, minor), for leaving out what it lacks.
    """

    def __init__(self, seed, families, wide, version):
        super().__init__(seed)
        self.wide = wide
        self.version = version
        self.databases = [0, 0, 0, 0, 1] if wide else [0, 0, 0, 1, 1, 15]
        self._patterns = {family.type: family.patterns[:3] if wide else family.patterns
                          for family in families if family.patterns}
        self._ids = self._wide_ids() if wide else [1, 2, 3]
        self._recent = []

    def chance(self, probability):
        return self.random() < probability

    def some(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def options(self, *groups, chance=0.3):
        """Some of the groups of arguments, in any order."""
        chosen = [group for group in groups if self.chance(chance)]
        self.shuffle(chosen)
        return [argument for group in chosen for argument in group]

    def database(self):
        return self.choice(self.databases)

    def pattern(self, type=None):
        """Mostly one that suits the type."""
        if type not in self._patterns or self.chance(0.01 if self.wide else 0.06):
            type = self.choice(list(self._patterns))
        return self.choice(self._patterns[type])

    def key(self, type=None):
        if self.chance(0.04):
            return Key(self.choice(PLAIN_KEYS))
        # Coming back to a key soon is what builds long histories.
        suitable = [key for made_for, key in self._recent if type in (None, made_for)]
        if suitable and self.chance(0.4):
            return self.choice(suitable)
        awkward = self.chance(0.03 if self.wide else 0.3)
        key = _key(self.pattern(type), self.choice(AWKWARD_IDS if awkward else self._ids))
        self._recent = [*self._recent[-7:], (type, key)]
        return key

    def neighbours(self, type, most):
        """Keys of one family with adjacent ids: rising, falling or shuffled."""
        pattern, start = self.pattern(type), self.randrange(len(self._ids))
        keys = [_key(pattern, id) for id in self._ids[start:start + self.randint(1, most)]]
        return self.choice([keys, keys[::-1], self.sample(keys, len(keys))])

    def integer(self):
        """Zero, a small count, or a value at or between the edges of any width."""
        kind = self.random()
        if kind < 0.2:
            return 0
        if kind < 0.55:
            return self.randint(-2, 20)
        if kind < 0.6:
            return self.choice([INT64_MIN, INT64_MIN + 1, INT64_MAX - 1, INT64_MAX])
        bits = self.choice([4, 8, 12, 16, 31, 32, 63, self.randint(1, 63)])
        size = 2 ** bits + self.randint(-2, 1) if self.chance(0.6) else self.getrandbits(bits)
        return max(INT64_MIN, min(INT64_MAX, -size if self.chance(0.3) else size))

    def increment(self):
        return self.choice(ALMOST_INTEGERS) if self.chance(0.03) else self.integer()

    def float(self):
        return self.choice(BAD_FLOATS if self.chance(0.1) else FLOATS)

    def value(self):
        if self.chance(0.96 if self.wide else 0.85):
            return self.integer()
        if self.chance(0.5):
            return self.choice(ALMOST_INTEGERS)
        return self.randbytes(self.choice(LONG_TEXT_LENGTHS if self.chance(0.03) else TEXT_LENGTHS))

    def time(self, unit_ms, absolute, past=False):
        """A time that no run lives to see, or an invalid one, or with `past` maybe one that has gone.

        Relative times come from so wide a range that no two are close: GT and LT never depend on the clock.
        """
        if self.chance(0.06):
            return self.choice([0, -1, INT64_MIN, "soon", "1.5", LATEST_MS, INT64_MAX + 1])
        if not absolute:
            return self.randint(10 ** 9, 10 ** 12) // unit_ms
        if past and self.chance(0.1):
            return self.choice([1, 10 ** 12 // unit_ms])
        later_ms = self.choice([1000, 1499, 1500, 2000, 1000 + self.getrandbits(self.choice([20, 40, 62]))])
        return (FAR_FUTURE_MS + later_ms) // unit_ms

    def _wide_ids(self):
        """Dense, steady, clustered and random ids, in order."""
        ids = set(range(700))
        steady = 4_912_345_678_901_234
        for _ in range(1200):
            steady += self.randint(1, 2000)
            ids.add(steady)
        ids.update((1_200_000_000 + self.randrange(20)) << 22 | self.getrandbits(8) for _ in range(500))
        ids.update(self.getrandbits(64) for _ in range(400))
        ids.update(range(2 ** 64 - 100, 2 ** 64))
        return sorted(ids) + [f"{id:012}" for id in range(300)]


def _key(pattern, id):
    return Key(pattern.replace("*", str(id)).encode())
