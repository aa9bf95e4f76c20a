#include "repl/offer.h"

#include "base/number.h"

#include <inttypes.h>

void offer_write(const struct offer *offer, struct buffer *text)
{
    buffer_printf(text, "%" PRIu64 " %" PRIu64 " %d %d", offer->history, offer->log_end, offer->has_keys,
                  offer->is_replica);
    for (size_t i = 0; i < offer->lineage.count; i++)
        buffer_printf(text, " %" PRIu64 " %" PRIu64, offer->lineage.epochs[i].id,
                      offer->lineage.epochs[i].start);
}

static bool take_number(struct bytes *text, uint64_t *number)
{
    const char *space = memchr(text->data, ' ', text->length);
    struct bytes digits = bytes_head(*text, space ? (size_t)(space - text->data) : text->length);
    *text = bytes_slice(*text, digits.length + (space != NULL), text->length);
    return digits_to_u64(digits, number);
}

bool offer_read(struct bytes text, struct offer *offer)
{
    uint64_t has_keys, is_replica;
    *offer = (struct offer){0};
    if (!take_number(&text, &offer->history) || !take_number(&text, &offer->log_end) ||
        !take_number(&text, &has_keys) || !take_number(&text, &is_replica))
        return false;
    offer->has_keys = has_keys;
    offer->is_replica = is_replica;
    for (struct epoch epoch; text.length > 0; lineage_add(&offer->lineage, epoch)) {
        if (!take_number(&text, &epoch.id) || !take_number(&text, &epoch.start))
            return false;
    }
    return true;
}

struct decision offer_decide(const struct offer *own, const struct offer *other, struct circumstances known)
{
    bool related = own->history == other->history;
    uint64_t fork = related ? lineage_fork(&own->lineage, own->log_end, &other->lineage, other->log_end) : 0;
    struct decision decision = {COURSE_COPY, fork, related && fork < own->log_end};
    bool guarded = own->has_keys && !known.ordered;

    if (fork > 0 && fork == own->log_end && !known.log_is_gone)
        decision.course = COURSE_RESUME;
    else if (fork > 0 && decision.diverged && fork == other->log_end && other->is_replica && !known.ordered)
        decision.course = COURSE_WAIT;
    else if (guarded && !other->has_keys)
        decision.course = COURSE_REFUSE_EMPTY;
    else if (guarded && !related)
        decision.course = COURSE_REFUSE_UNRELATED;
    else if (fork > 0 && decision.diverged && !known.cannot_rewind)
        decision.course = COURSE_REWIND;
    return decision;
}
