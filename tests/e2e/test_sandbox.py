"""Scripts that go wrong end with an error, and leave the server and the next script as they were."""

import random

from support.scripts import is_error


def test_nothing_that_other_scripts_see_can_be_changed(client):
    for source in ["redis = 1", "redis.call = 1", "string.rep = 1", "math.pi = 3", "cjson.null = 1",
                   "_G.x = 1", "rawset(_G, 'x', 1)", "rawset(table, 'concat', 1)", "table.insert(_G, 1)",
                   "setmetatable(redis, nil)", "getmetatable(_G).__index = nil",
                   "getmetatable('').__index = {}", "rawset(getmetatable(''), 'x', 1)",
                   "rawget(_G, 'bit').band = 1",
                   "for name, value in pairs(_G) do if name == 'struct' then value.pack = 1 end end",
                   "loadstring('x = 1')()", "coroutine.wrap(function() x = 1 end)()"]:
        assert is_error(client("EVAL", source, 0), "Attempt to modify a readonly table"), source

    probe = """local _, real = pairs(redis)
        return {cjson.encode(1 / 3), (pcall(cjson.encode, {[99]=1})), collectgarbage('setpause', 200),
                type(real.call), #KEYS, getmetatable(KEYS) == nil}"""
    before = client("EVAL", probe, 0)
    client.load([("EVAL", """cjson.encode_number_precision(2) cjson.encode_sparse_array(true)
        collectgarbage('setpause', 9999) local _, real = pairs(redis) real.call = nil
        setmetatable(KEYS, {}) KEYS = nil""", 0)])
    assert client("EVAL", probe, 0) == before
    seeding = "local first = math.random(1e9) math.randomseed(1) return first"
    assert len({client("EVAL", seeding, 0) for _ in range(3)}) == 3


def test_there_are_no_files_and_no_bytecode(client):
    for name in "io os require package module dofile loadfile debug print getfenv setfenv newproxy".split():
        assert is_error(client("EVAL", f"return {name}", 0), f"nonexistent global variable '{name}'")
    code = client("EVAL", "return string.dump(function() return 1 end)", 0)
    assert is_error(client("EVAL", code, 0), "bytecode cannot be loaded")
    for load in "loadstring(ARGV[1])", "load(function() return table.remove(ARGV) end)":
        assert client("EVAL", f"return {{{load}}}", 0, code) == []
        assert client("EVAL", f"return {load}()", 0, "return 7") == 7


def test_memory_is_bounded_and_given_back(client):
    client("CONFIG", "SET", "script-memory-limit", "8mb")
    doubled = "local t = {('x'):rep(1000)} for i = 1, 60 do t = {t, t, t, t} end "
    for source in ["return string.rep('x', 2^40)", "local s = 'x' while true do s = s .. s end",
                   "local t = {} while true do t = {t} end",
                   "local t = {} while true do pcall(function() t[#t + 1] = ('x'):rep(999) .. #t end) end",
                   doubled + "return t", doubled + "for i = 1, 50 do t = t[1] end return cmsgpack.pack(t)",
                   "return cjson.decode('[' .. ('{},'):rep(500000) .. '1]')",
                   "local s = ('x'):rep(2^20) return struct.pack(('s'):rep(9), s, s, s, s, s, s, s, s, s)",
                   "local s = ('x'):rep(2^20) while true do redis.call('set', 'k', s) end"]:
        assert is_error(client("EVAL", source, 0), "script-memory-limit"), source
        assert int(client.info()["used_memory_vm_total"]) <= 4 * 2 ** 20
    garbage = "for i = 1, 100 do local s = ('x'):rep(2^20) .. i end return 'done'"
    assert client("EVAL", garbage, 0) == b"done"


def test_memory_can_run_out_anywhere(client, scaled):
    client("CONFIG", "SET", "script-memory-limit", "1mb")
    for step in ["coroutine.wrap(function(...) coroutine.yield() end)", "cmsgpack.pack",
                 "function(...) return cjson.decode(cjson.encode({...})) end",
                 "function(...) return loadstring('return {' .. table.concat({...}, ',') .. '}') end",
                 "function(...) return redis.call('mget', ...) end"]:
        for size in range(1, scaled(400), 29):
            assert is_error(client("EVAL", f"""local kept, many = {{}}, {{('1'):rep(5000):byte(1, -1)}}
                while true do
                    local step = {step}
                    kept = {{kept, step, ('x'):rep({size}00) .. tostring(kept), pcall(step, unpack(many))}}
                end""", 0), "script-memory-limit")


def test_what_would_crash_lua_is_an_error(client):
    for source, words in [
        ("local function f() return 1 + f() end return f()", "stack overflow"),
        ("local function f() return ('x'):gsub('x', f) end return f()", "stack overflow"),
        ("return " + "(" * 1000 + "1" + ")" * 1000, "too many syntax levels"),
        ("return unpack({}, 0, 2^31 - 1)", "too many results"),
        ("return unpack({}, -2^31, 0)", "too many results"),
        ("return ('a'):rep(300000):match(('a?'):rep(300000))", "pattern is longer"),
        ("table.insert({}, -2^31, 1)", "out of bounds"),
        ("local t = {} t[1] = t t[2] = t return cjson.encode(t)", "excessive nesting"),
        ("local t = {('x'):rep(9999)} for i = 1, 60 do t = {t, t} end return cjson.encode(t)", "longer than"),
        ("cjson.encode_sparse_array(false, 0) return cjson.encode({[2^30]=1})", "longer than"),
        ("return cjson.decode(('['):rep(100000))", "too many nested"),
        ("return cmsgpack.unpack(('\\145'):rep(100000))", "nested too deeply"),
        ("return cmsgpack.unpack(('\\1'):rep(100000))", "too many return values"),
        ("return cmsgpack.unpack('\\221\\255\\255\\255\\255')", "Missing bytes"),
        ("return struct.unpack('bc0', '\\255')", "too short"),
        ("return struct.unpack('b', 'x', 2^40)", "too short"),
        ("return struct.pack('i99999999999', 1)", "overflow"),
        ("error()", "ERR nil"), ("error({})", "unknown error"),
    ]:
        assert is_error(client("EVAL", source, 0), words), source
    assert client("EVAL", "return bit.tohex(65535, -2^31)", 0) == b"0000FFFF"


def test_random_bytes_never_crash_the_decoders(client, scaled):
    assert client("EVAL", """math.randomseed(1)
        local formats = 'bBhHiIlLTfdxsc<>!0123489 '
        for round = 1, tonumber(ARGV[1]) do
            local bytes, format = {}, ''
            for i = 1, math.random(24) do bytes[i] = math.random(0, 255) end
            for i = 1, math.random(6) do format = format .. formats:sub(math.random(#formats)):sub(1, 1) end
            local data = string.char(unpack(bytes))
            local ok, offset, value = pcall(cmsgpack.unpack_one, data)
            if ok and type(value) ~= 'table' and value == value then
                assert(cmsgpack.unpack(cmsgpack.pack(value)) == value)
            end
            pcall(struct.unpack, format, data, math.random(26))
            pcall(struct.pack, format, unpack(bytes))
        end
        return 'done'""", 0, scaled(20_000)) == b"done"


PATTERN_TRIALS = """
local function all(subject, pattern)
    local found = {}
    for a, b in string.gmatch(subject, pattern) do found[#found + 1] = a .. ',' .. tostring(b) end
    return table.concat(found, ';')
end
local function mark(...) return (table.concat({...}):gsub('a+', '<%0>')) end
local results = {}
for at = 1, #ARGV, 4 do
    local subject, pattern, text, number = ARGV[at], ARGV[at + 1], ARGV[at + 2], tonumber(ARGV[at + 3])
    local line = {}
    for _, outcome in ipairs{
        {pcall(string.find, subject, pattern, number)}, {pcall(string.find, subject, pattern, number, true)},
        {pcall(string.match, subject, pattern, number)}, {pcall(all, subject, pattern)},
        {pcall(string.gsub, subject, pattern, text, number)}, {pcall(string.gsub, subject, pattern, 7)},
        {pcall(string.gsub, subject, pattern, {a = 'A', b = false, ab = 5, [1] = 'one', ['1'] = {}})},
        {pcall(string.gsub, subject, pattern, mark)},
    } do
        for i = 1, #outcome do line[#line + 1] = tostring(outcome[i]):gsub('^@?user_script:%d+: ', '') end
    end
    results[#results + 1] = table.concat(line, '|')
end
return results"""


def test_patterns_match_as_in_redis(client, oracle, scaled, pytestconfig):
    dice = random.Random(pytestconfig.getoption("first_seed"))
    items = [*"aaabb1..(())*+-?^$%[]\0é", "()" * 31, *"""
        () (a*) (.-) (%w+) %a %A %d %s %S %p %l %u %x %c %z %Z %g %. %% %1 %2 %0 %b() %baa %b
        %f[%w] %f[^a] %f[%z] %f [ab] [^a] [a-c] [%d-] []] [^]a] [a-] [%]] [b-a] [a%-c] [a-%%]""".split()]

    def trial():
        return ["".join(dice.choices("aaabb1 ()A]-%.\0é", k=dice.randrange(12))),
                "".join(dice.choices(items, k=dice.randrange(6))),
                "".join(dice.choices(["x", "%0", "%1", "%2", "%%", "%"], k=dice.randrange(3))),
                dice.choice(["", "", dice.randint(-14, 14)])]

    theirs = oracle.client()
    for _ in range(pytestconfig.getoption("steps") or scaled(10)):
        trials = [trial() for _ in range(500)]
        replies = [side("EVAL", PATTERN_TRIALS, 0, *sum(trials, [])) for side in (client, theirs)]
        assert len(replies[1]) == len(trials)
        for one, ours, expected in zip(trials, *replies):
            assert ours == expected, one
