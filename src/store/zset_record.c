#include "store/zset_record.h"

#include "base/score.h"
#include "base/varint.h"
#include "types/entry.h"

#include <math.h>

enum {
    IS_TEXT = 1,
    IS_DOUBLE = 2,
    FLAG_BITS = 2,
};

static ALWAYS_INLINE uint64_t step_to(uint64_t *previous, uint64_t next)
{
    uint64_t step = zigzag((int64_t)(next - *previous));
    *previous = next;
    return step;
}

void zset_writer_add(struct zset_writer *writer, struct zset_item item)
{
    if (!writer->records)
        return;
    if (!writer->has_begun)
        record_begin(writer->records, writer->head);
    writer->has_begun = true;

    char numbers[3 * VARINT_MAX_SIZE], *to = numbers;
    unsigned flags = item.member.data ? IS_TEXT : 0;
    if (score_is_integer(item.score, 0x1p53)) {
        uint64_t step = step_to(&writer->whole_score, (uint64_t)(int64_t)item.score);
        to = varint_write_wide(to, step << FLAG_BITS | flags);
    } else {
        *to++ = (char)(IS_DOUBLE | flags);
        to = bytes_copy(to, (struct bytes){(const char *)&item.score, sizeof item.score});
    }
    if (!item.member.data)
        to = varint_write_wide(to, step_to(&writer->id, item.member.id));
    record_add(writer->records, (struct bytes){numbers, (size_t)(to - numbers)});
    if (item.member.data)
        record_add(writer->records, zset_member_text(item.member));
}

void zset_writer_finish(struct zset_writer *writer)
{
    if (writer->has_begun)
        record_finish(writer->records);
}

static struct bytes take_item(struct zset_reader *reader)
{
    reader->left--;
    return *reader->items++;
}

bool zset_reader_next(struct zset_reader *reader, struct zset_item *item)
{
    struct bytes numbers = take_item(reader);
    uint64_t first, step;
    if (!varint_take(&numbers, &first))
        return false;
    if (first & IS_DOUBLE) {
        if (numbers.length < sizeof item->score)
            return false;
        item->score = score_of_bits(load_u64(numbers.data));
        numbers = bytes_slice(numbers, sizeof item->score, numbers.length);
    } else {
        reader->whole_score += (uint64_t)unzigzag(first >> FLAG_BITS);
        item->score = (double)(int64_t)reader->whole_score;
    }

    if (first & IS_TEXT) {
        if (reader->left == 0 || reader->items->length > ENTRY_MAX_LENGTH)
            return false;
        item->member = zset_member_of_text(take_item(reader));
    } else {
        if (!varint_take(&numbers, &step))
            return false;
        reader->id += (uint64_t)unzigzag(step);
        item->member = zset_member_of_id(reader->id);
    }
    return numbers.length == 0 && reader->id <= INT64_MAX && !isnan(item->score);
}
