/* The RDB reader, on a file with every encoding: whole, in pieces of every size, cut short, and spoiled. */
#include "rdb/format.h"
#include "rdb/reader.h"
#include "types/value.h"
#include "unit.h"

#include <inttypes.h>

/* clang-format off */
#define BODY \
    "REDIS0011" \
    "\xfa\x0b" "repl-offset" "\xc1\x39\x30"  "\xfe\x03"  "\xfb\x0e\x01"  "\xf4\x01\x02\x03" \
    "\xfc\xe8\x03\0\0\0\0\0\0"  "\xf8\x40\x80"  "\xf9\x05" \
    "\x00" "\xc0\xff" "\xc2\x00\x00\x00\x80" \
    "\xfd\x02\0\0\0" \
    "\x00" "\x01" "z" "\xc3\x05\x0c" "\x00" "a" "\xe0\x02\x00" \
    "\x01" "\x80\0\0\0\x01" "l" "\x81\0\0\0\0\0\0\0\x02" "\x01" "a" "\x00" \
    "\x02" "\x01" "s" "\x00" \
    "\x03" "\x02" "z1" "\x03" "\x01" "a" "\x03" "1.5" "\x01" "b" "\xfe" "\x01" "c" "\xff" \
    "\x04" "\x01" "h" "\x01" "\x01" "f" "\xc0\x07" \
    "\x05" "\x02" "z2" "\x01" "\x01" "a" "\0\0\0\0\0\0\x04\xc0" \
    "\x09" "\x02" "zm" "\x0d" "\x01" "\xfe\x01\0\0\0" "f" "\x01\x02" "v" "??" "\xff" \
    "\x0a" "\x02" "zl" "\x22" "\x22\0\0\0" "\x1b\0\0\0" "\x05\0" \
        "\x00\xfd"  "\x02\xfe\x80"  "\x03\xf0\xff\xff\x7f"  "\x05\x80\0\0\0\x01" "x"  "\x07\xd0\0\0\0\x80" "\xff" \
    "\x0b" "\x02" "is" "\x0c" "\x02\0\0\0" "\x02\0\0\0" "\xff\xff" "\x00\x01" \
    "\x0c" "\x02" "z3" "\x10" "\x10\0\0\0" "\x0d\0\0\0" "\xff\xff" "\x00\x01" "a" "\x03\xf3" "\xff" \
    "\x10" "\x02" "lp" "\x0d" "\x0d\0\0\0" "\x02\0" "\x81" "f" "\x02" "\xdf\xff\x02" "\xff" \
    "\x12" "\x02" "ql" "\x03" "\x01" "\x05" "plain" \
        "\x02" "\x07" "\x07\0\0\0" "\0\0" "\xff" \
        "\x02" "\x0e" "\x0e\0\0\0" "\x02\0" "\x7f\x01" "\xf2\x00\x00\x80\x04" "\xff" \
    "\xff"
/* clang-format on */

static const char CONTENTS[] = "3 string -1 1000: -2147483648;"
                               "3 string z 2000: aaaaaaaaaaaa;"
                               "3 list l 0: a ;"
                               "3 set s 0:;"
                               "3 zset z1 0: a=1.5 b=inf c=-inf;"
                               "3 hash h 0: f=7;"
                               "3 zset z2 0: a=-2.5;"
                               "3 hash zm 0: f=v;"
                               "3 list zl 0: 12 -128 8388607 x -2147483648;"
                               "3 set is 0: -1 256;"
                               "3 zset z3 0: a=2;"
                               "3 hash lp 0: f=-1;"
                               "3 list ql 0: plain 127 -8388608;"
                               "offset 12345";

enum {
    FILE_SIZE = sizeof BODY - 1 + 8
};

static void make_file(char file[FILE_SIZE])
{
    save_u64(bytes_copy(file, BYTES(BODY)), rdb_checksum(0, BYTES(BODY)));
}

static void describe(const struct rdb_reader *reader, enum rdb_event event, struct buffer *text)
{
    char room[INTEGER_TEXT_SIZE];
    if (event == RDB_READ_KEY)
        buffer_printf(text, "%u %s %.*s %" PRId64 ":", reader->database, value_type_name(reader->type),
                      BYTES_ARGS(reader->key), reader->deadline_ms);
    if (event == RDB_READ_VALUE)
        buffer_printf(text, ";");
    if (event != RDB_READ_MEMBER)
        return;
    buffer_printf(text, " %.*s", BYTES_ARGS(scalar_bytes(reader->member.text, room)));
    if (reader->type == TYPE_HASH)
        buffer_printf(text, "=%.*s", BYTES_ARGS(scalar_bytes(reader->member.value, room)));
    if (reader->type == TYPE_ZSET)
        buffer_printf(text, "=%g", reader->member.score);
}

/* Leaves the contents in `text`, or else why the file is refused. */
static bool read_in_pieces(struct bytes file, size_t piece_size, struct buffer *text)
{
    struct rdb_reader reader = {0};
    enum rdb_event event;
    text->length = 0;
    while ((event = rdb_read(&reader)) != RDB_READ_ALL && event != RDB_REFUSED) {
        describe(&reader, event, text);
        if (event != RDB_STARVED)
            continue;
        struct bytes piece = bytes_head(file, piece_size);
        file = bytes_slice(file, piece.length, file.length);
        rdb_reader_feed(&reader, piece, file.length == 0);
    }
    buffer_printf(text, "offset %" PRId64, reader.source.offset);
    if (event == RDB_REFUSED) {
        text->length = 0;
        buffer_printf(text, "%s", reader.failure.message);
    }
    rdb_reader_free(&reader);
    return event == RDB_READ_ALL;
}

static void the_checksum_is_that_of_redis(void **state)
{
    (void)state;
    assert_int_equal(rdb_checksum(rdb_checksum(0, BYTES("1234")), BYTES("56789")), 0xe9c6d914c4b8d9ca);
}

static void pieces_of_any_size_give_the_same(void **state)
{
    (void)state;
    char file[FILE_SIZE];
    struct buffer text = {0};
    make_file(file);
    for (size_t size = FILE_SIZE; size > 0; size--) {
        read_in_pieces((struct bytes){file, FILE_SIZE}, size, &text);
        assert_string_equal(text.data, CONTENTS);
    }
    buffer_free(&text);
}

static void a_file_that_is_cut_anywhere_is_refused(void **state)
{
    (void)state;
    char file[FILE_SIZE];
    struct buffer text = {0};
    make_file(file);
    for (size_t length = 0; length < FILE_SIZE; length++) {
        assert_false(read_in_pieces((struct bytes){file, length}, 7, &text));
        assert_non_null(strstr(text.data, "cut short"));
    }
    buffer_free(&text);
}

static void any_wrong_byte_is_refused(void **state)
{
    (void)state;
    char file[FILE_SIZE];
    struct buffer text = {0};
    for (size_t at = 0; at < FILE_SIZE; at++) {
        for (int change = 1; change < 256; change += at % 3 + 1) {
            make_file(file);
            file[at] = (char)(file[at] ^ change);
            assert_false(read_in_pieces((struct bytes){file, FILE_SIZE}, 100, &text));
            assert_memory_equal(text.data, "at offset ", 10);
        }
    }
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_that_of_redis),
        cmocka_unit_test(pieces_of_any_size_give_the_same),
        cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(any_wrong_byte_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
