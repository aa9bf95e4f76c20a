/* The members of sorted sets. Any thread. */
#pragma once

#include "base/number.h"

/* Text, or an id that stands for its digits. A member is "normal" if it is an id whenever it can be: for the
 * canonical integers from 0 to INT64_MAX. */
struct zset_member {
    const char *data; /* NULL for an id */
    union {
        size_t length;
        uint64_t id;
    };
};

struct zset_item {
    struct zset_member member;
    double score;
};

static ALWAYS_INLINE struct zset_member zset_member_of_text(struct bytes text)
{
    return (struct zset_member){text.data, .length = text.length};
}

static ALWAYS_INLINE struct zset_member zset_member_of_id(uint64_t id)
{
    return (struct zset_member){NULL, .id = id};
}

/* Of a member that is not an id. */
static ALWAYS_INLINE struct bytes zset_member_text(struct zset_member member)
{
    return (struct bytes){member.data, member.length};
}

static ALWAYS_INLINE struct bytes zset_member_bytes(struct zset_member member, char room[INTEGER_TEXT_SIZE])
{
    return member.data ? zset_member_text(member) : i64_to_bytes(room, (int64_t)member.id);
}

static ALWAYS_INLINE struct zset_member zset_member_normal(struct zset_member member)
{
    int64_t id;
    if (member.data && member.length > 0 && is_digit(member.data[0]) &&
        bytes_to_i64(zset_member_text(member), &id))
        return zset_member_of_id((uint64_t)id);
    return member;
}

/* As bytes_compare orders their text, so 10 comes before 9. */
int zset_member_compare(struct zset_member a, struct zset_member b);

/* What a walk calls for each member. */
typedef void zset_visitor(void *context, struct zset_item item);
