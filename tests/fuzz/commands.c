/* Targets whose input reaches its parser through dispatch. */
#include "base/words.h"
#include "fuzz.h"
#include "probe.h"
#include "rdb/format.h"
#include "store/spill.h"
#include "table/depot.h"
#include "types/hll.h"

#include <sanitizer/lsan_interface.h>

/* Any commands; then the log, and a snapshot that was taken meanwhile, have to give the same data. */
void fuzz_commands(struct bytes input)
{
    struct rig *rig = rig_create();
    rig_open(rig);
    rig_run(rig, input, (struct bytes){0});
    probe_indexes(rig);
    probe_log(rig);
    probe_snapshot(rig);
    bool has_spilled = rig->store->spill->merges > 0;
    rig_free(rig);
    if (has_spilled)
        remove_cold_files();
}

/* Each database gets these in another form. Some keys cannot be rows, and some are due to expire. */
static const char QUERIED[] =
    "400 HSET post:# likes ^ author 7 time -#\n 90 HSET post:^ likes # author ^\n"
    "40 HSET post:00# likes 3 time #\n 9 HSET post:#0 title text\n 5 SET post:#5 #\n"
    "7 HDEL post:#1 likes\n 9 PEXPIREAT post:#2 9000000000000\n"
    "300 SET n:# -^\n 70 SET n:^ #\n 3 SET n:#3 text\n"
    "50 SADD set # ^ x\n 50 RPUSH list ^ #\n 50 ZADD zset # #7\n";
static const char TABLES[] = "TABLE CREATE post:* HASH likes author time\n TABLE CREATE n:*\n";

static struct rig *load_queried(void)
{
    static const char *const forms[][2] = {
        {TABLES, "@spill"},
        {TABLES, ""},
        {TABLES, "TABLE INDEX post:* ADD likes\n TABLE INDEX post:* ADD author\n TABLE INDEX n:* ADD value"},
        {"", ""},
    };
    struct rig *rig = rig_create();
    rig_open(rig);
    rig->instance.settings.table_threshold = 0;
    rig->most_work = UINT64_MAX;
    for (unsigned i = 0; i < COUNT_OF(forms); i++) {
        rig->clients[0]->database = i;
        rig_run(rig, bytes_of(forms[i][0]), (struct bytes){0});
        rig_run(rig, bytes_of(QUERIED), (struct bytes){0});
        rig_run(rig, bytes_of(forms[i][1]), (struct bytes){0});
    }
    return rig;
}

/* What follows TABLE QUERY has the same answer from cold rows, hot rows, indexes and ordinary keys. */
void fuzz_queries(struct bytes input)
{
    static struct rig *rig;
    if (!rig) {
        /* The leak checker cannot follow a hash table's slots, which have more than addresses in them. */
        __lsan_disable();
        rig = load_queried();
        __lsan_enable();
    }

    bytes_vector words = {0};
    VECTOR_PUSH(&words, BYTES("table"));
    char *room = memory_allocate(input.length);
    bool is_query = words_split(input, room, &words) && words.count > 1 &&
                    (bytes_is(words.items[1], "query") || bytes_is(words.items[1], "top"));
    bool shows_plan = false;
    VECTOR_FOR_EACH (word, &words)
        shows_plan |= bytes_is(*word, "explain");

    struct buffer first = {0};
    for (unsigned i = 0; is_query && i < rig->store->database_count; i++) {
        rig->clients[0]->database = i;
        struct bytes reply = rig_call(rig, words.items, words.count);
        if (i == 0)
            buffer_append(&first, reply);
        ASSERT(shows_plan || bytes_equal(reply, buffer_bytes(&first)));
    }
    buffer_free(&first);
    VECTOR_FREE(&words);
    memory_free(room);
}

/* Lua's cmsgpack, struct and cjson: a format for struct, a line end, and the bytes to decode. A value that is
 * no table has to come back from being encoded. */
void fuzz_packing(struct bytes input)
{
    static const char script[] =
        "local format, data = ARGV[1], ARGV[2] "
        "local _, value = pcall(cmsgpack.unpack, data) "
        "local again, text = cmsgpack.unpack(cmsgpack.pack(value, data)) "
        "if text ~= data then return 0 end "
        "if type(value) ~= 'table' and value == value and again ~= value then return 0 end "
        "pcall(cmsgpack.unpack_one, data, #format) "
        "pcall(cmsgpack.unpack_limit, data, 2, #format) "
        "pcall(function() cjson.encode(cjson.decode(data)) end) "
        "pcall(function() cjson.encode(cmsgpack.unpack(data)) end) "
        "pcall(struct.size, format) "
        "pcall(function() struct.pack(format, struct.unpack(format, data)) end) "
        "pcall(function() struct.pack(format, cmsgpack.unpack(data)) end) "
        "pcall(function() struct.unpack(format, data, cmsgpack.unpack(data)) end) "
        "return 1";
    static struct rig *rig;
    if (!rig) {
        __lsan_disable();
        rig_open(rig = rig_create());
        rig_call(rig, (struct bytes[]){BYTES("script"), BYTES("load"), bytes_of(script)}, 3);
        __lsan_enable();
    }
    struct bytes format = take_until(&input, '\n');
    struct bytes reply =
        rig_call(rig, (struct bytes[]){BYTES("eval"), bytes_of(script), BYTES("0"), format, input}, 5);
    ASSERT(!bytes_is(reply, ":0\r\n"));
}

/* A HyperLogLog string. A dense one is filled up to its size. */
void fuzz_sketch(struct bytes input)
{
    struct buffer sketch = {0};
    buffer_append(&sketch, input);
    while (input.length > HLL_HEADER_SIZE && hll_is_dense(input) && sketch.length < HLL_DENSE_SIZE)
        buffer_append(&sketch, bytes_head(bytes_slice(input, HLL_HEADER_SIZE, input.length),
                                          HLL_DENSE_SIZE - sketch.length));
    struct rig *rig = rig_create();
    rig_open(rig);
    rig_run(rig,
            BYTES("SET a ?\n 12 PFADD a #\n PFCOUNT a\n SET b ?\n PFCOUNT a b\n PFMERGE b a\n PFCOUNT b"),
            buffer_bytes(&sketch));
    probe_log(rig);
    rig_free(rig);
    buffer_free(&sketch);
}

/* What DUMP or FUNCTION DUMP gives, without its checksum. */
void fuzz_payload(struct bytes input)
{
    struct buffer payload = {0};
    uint64_t checksum = rdb_checksum(0, input);
    buffer_append(&payload, input);
    buffer_append(&payload, (struct bytes){(const char *)&checksum, sizeof checksum});

    struct rig *rig = rig_create();
    rig_open(rig);
    rig_run(rig, BYTES("RESTORE k:1 0 ?\n FUNCTION RESTORE ?"), buffer_bytes(&payload));
    if (rig->log.records.output.length > 0) {
        probe_log(rig);
        probe_use(rig);
        probe_snapshot(rig);
    }
    rig_free(rig);
    buffer_free(&payload);
}
