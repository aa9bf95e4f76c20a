#include "table/id_slots.h"

/* Ten to the power of the digits that the tables cover. */
#define SPAN UINT64_C(100000000)

static unsigned slot_by_name(const struct id_slots *slots, const struct pattern *pattern, uint64_t id)
{
    char room[PATTERN_KEY_SIZE];
    return key_slot(pattern_key(pattern, id, room), slots->modulus);
}

void id_slots_start(struct id_slots *slots, const struct pattern *pattern, unsigned modulus)
{
    *slots = (struct id_slots){modulus};
    unsigned plain = slot_by_name(slots, pattern, SPAN);
    slots->follows_id = plain != slot_by_name(slots, pattern, SPAN + 1);
    for (uint64_t pair = 0, unit = 1; modulus == BY_CHECKSUM && pair < ID_SLOTS_PAIRS; pair++, unit *= 100) {
        for (unsigned digits = 0; digits < 100; digits++)
            slots->changes[pair][digits] =
                (uint16_t)(plain ^ slot_by_name(slots, pattern, SPAN + digits * unit));
    }
}

static ALWAYS_INLINE unsigned change_for(const struct id_slots *slots, uint64_t id)
{
    if (slots->modulus != BY_CHECKSUM)
        return slots->follows_id ? (unsigned)(id % slots->modulus) : 0;
    unsigned digits = (unsigned)(id % SPAN), low = digits % 10000, high = digits / 10000;
    return slots->changes[0][low % 100] ^ slots->changes[1][low / 100] ^ slots->changes[2][high % 100] ^
           slots->changes[3][high / 100];
}

/* The next id that has more digits, or differs in those that the tables do not cover. */
static uint64_t end_of_span(uint64_t id)
{
    if (id >= FIRST_PADDED_ID)
        return id;
    if (id >= SPAN)
        return MIN(id - id % SPAN + SPAN, FIRST_PADDED_ID);
    uint64_t end_id = 10;
    while (end_id <= id)
        end_id *= 10;
    return end_id;
}

unsigned id_slot(struct id_slots *slots, const struct pattern *pattern, uint64_t id)
{
    unsigned change = change_for(slots, id);
    if (UNLIKELY(id < slots->first_id || id >= slots->end_id)) {
        slots->first_id = id;
        slots->end_id = end_of_span(id);
        slots->base = slot_by_name(slots, pattern, id) ^ change;
    }
    return slots->base ^ change;
}
