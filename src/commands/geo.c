/* The commands for sorted sets whose scores are places. */
#include "types/geo.h"
#include "base/score.h"
#include "commands/call.h"
#include "commands/families.h"
#include "store/zset.h"
#include "types/zset_pile.h"

#include <math.h>
#include <stdlib.h>

static enum status read_point(struct call *call, size_t at, struct geo_point *point)
{
    if (!bytes_to_score(call->args[at], &point->longitude) ||
        !bytes_to_score(call->args[at + 1], &point->latitude))
        return STATUS_NOT_FLOAT;
    if (fabs(point->longitude) > GEO_MAX_LONGITUDE || fabs(point->latitude) > GEO_MAX_LATITUDE)
        return reply_error(call->reply, "ERR invalid longitude,latitude pair %f,%f", point->longitude,
                           point->latitude);
    return STATUS_OK;
}

static enum status read_unit(struct call *call, size_t at, double *unit_m)
{
    static const struct {
        const char *name;
        double metres;
    } units[] = {{"m", 1}, {"km", 1000}, {"ft", 0.3048}, {"mi", 1609.34}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        *unit_m = units[i].metres;
        if (call_is(call, at, units[i].name))
            return STATUS_OK;
    }
    return reply_error(call->reply, "ERR unsupported unit provided. please use M, KM, FT, MI");
}

static bool find_point(const struct entry *zset, struct bytes member, struct geo_point *point)
{
    struct zset_lookup lookup;
    if (!zset_find(zset, zset_member_of_text(member), &lookup))
        return false;
    *point = geo_point_of(lookup.score);
    return true;
}

/* With four decimals. */
static enum status reply_distance(struct reply *reply, double distance)
{
    char text[2 * INTEGER_TEXT_SIZE];
    uint64_t scaled = (uint64_t)llrint(distance * 10000);
    char *dot = format_u64(text, scaled / 10000), *end = format_u64(dot, 10000 + scaled % 10000);
    *dot = '.';
    return reply_bulk(reply, (struct bytes){text, (size_t)(end - text)});
}

static void reply_degrees(struct reply *reply, double degrees)
{
    char room[LONG_DOUBLE_TEXT_SIZE];
    struct bytes text = {room, (size_t)(format_long_double(room, degrees) - room)};
    if (!reply->resp3) {
        reply_bulk(reply, text);
        return;
    }
    reply_raw(reply, BYTES(","));
    reply_raw(reply, text);
    reply_raw(reply, BYTES("\r\n"));
}

static void reply_point(struct reply *reply, struct geo_point point)
{
    reply_array(reply, 2);
    reply_degrees(reply, point.longitude);
    reply_degrees(reply, point.latitude);
}

/* `items` is room for the places from `first` on. */
static enum status add_places(struct call *call, size_t first, unsigned flags, struct zset_item items[],
                              struct zadd_outcome *outcome)
{
    size_t count = 0;
    for (size_t at = first; at < call->count; at += 3) {
        struct geo_point point;
        TRY(read_point(call, at, &point));
        items[count++] = (struct zset_item){zset_member_of_text(call->args[at + 2]), geo_score(point)};
    }
    return store_zset_add(call->store, call_key(call, 1), items, count, flags, outcome);
}

static enum status geoadd(struct call *call)
{
    unsigned flags = 0;
    bool counts_changes = false;
    size_t at = 2;
    for (; at < call->count; at++) {
        if (call_is(call, at, "nx"))
            flags |= ZADD_ONLY_NEW;
        else if (call_is(call, at, "xx"))
            flags |= ZADD_ONLY_EXISTING;
        else if (call_is(call, at, "ch"))
            counts_changes = true;
        else
            break;
    }
    if (at == call->count || (call->count - at) % 3 != 0 || flags == (ZADD_ONLY_NEW | ZADD_ONLY_EXISTING))
        return STATUS_SYNTAX;
    struct zadd_outcome outcome = {0};
    struct zset_item *items = memory_allocate((call->count - at) / 3 * sizeof *items);
    enum status status = add_places(call, at, flags, items, &outcome);
    memory_free(items);
    TRY(status);
    return reply_integer(call->reply, (int64_t)(counts_changes ? outcome.changed : outcome.added));
}

static enum status describe_members(struct call *call, bool as_hashes)
{
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    reply_array(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++) {
        struct geo_point point;
        char hash[GEOHASH_LENGTH];
        if (!find_point(zset, call->args[i], &point)) {
            (as_hashes ? reply_null : reply_null_array)(call->reply);
        } else if (as_hashes) {
            geo_hash(hash, point);
            reply_bulk(call->reply, (struct bytes){hash, sizeof hash});
        } else {
            reply_point(call->reply, point);
        }
    }
    return STATUS_OK;
}

static enum status geopos(struct call *call)
{
    return describe_members(call, false);
}

static enum status geohash(struct call *call)
{
    return describe_members(call, true);
}

static enum status geodist(struct call *call)
{
    double unit_m = 1;
    if (call->count > 5)
        return STATUS_SYNTAX;
    if (call->count == 5)
        TRY(read_unit(call, 4, &unit_m));
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    struct geo_point from, to;
    if (!find_point(zset, call->args[2], &from) || !find_point(zset, call->args[3], &to))
        return reply_null(call->reply);
    return reply_distance(call->reply, geo_distance_m(from, to) / unit_m);
}

struct match {
    struct zset_item item;
    double distance_m;
};

struct search {
    bool is_old_form; /* GEORADIUS and its kin */
    bool may_store;
    const struct entry *zset;

    struct geo_area area;
    double unit_m;
    bool from_member, from_point, by_radius;

    bool with_distance, with_hash, with_point, takes_any, stores_distance;
    int order;                   /* 1 for the nearest first, -1 for the farthest, or 0 */
    size_t most, destination_at; /* 0 for none */
    VECTOR(struct match) matches;
};

static enum status read_member(struct call *call, size_t at, struct search *search)
{
    search->from_member = true;
    if (search->zset && !find_point(search->zset, call->args[at], &search->area.centre))
        return reply_error(call->reply, "ERR could not decode requested zset member");
    return STATUS_OK;
}

static enum status read_length(struct call *call, size_t at, const char *name, double *length)
{
    return bytes_to_score(call->args[at], length) ? STATUS_OK
                                                  : reply_error(call->reply, "ERR need numeric %s", name);
}

static enum status read_circle(struct call *call, size_t at, struct search *search)
{
    double radius;
    TRY(read_length(call, at, "radius", &radius));
    if (radius < 0)
        return reply_error(call->reply, "ERR radius cannot be negative");
    TRY(read_unit(call, at + 1, &search->unit_m));
    search->by_radius = true;
    search->area.east_reach_m = search->area.north_reach_m = radius * search->unit_m;
    return STATUS_OK;
}

static enum status read_box(struct call *call, size_t at, struct search *search)
{
    double width, height;
    TRY(read_length(call, at, "width", &width));
    TRY(read_length(call, at + 1, "height", &height));
    if (width < 0 || height < 0)
        return reply_error(call->reply, "ERR height or width cannot be negative");
    TRY(read_unit(call, at + 2, &search->unit_m));
    search->area.is_box = true;
    search->area.east_reach_m = width * search->unit_m / 2;
    search->area.north_reach_m = height * search->unit_m / 2;
    return STATUS_OK;
}

/* Whether the option is this one, and has its values. If so, moves `at` to the last of them. */
static bool take_option(const struct call *call, size_t *at, const char *name, size_t values)
{
    bool found = *at + values < call->count && call_is(call, *at, name);
    *at += found ? values : 0;
    return found;
}

static enum status read_area_option(struct call *call, size_t *at, struct search *search)
{
    size_t first = *at + 1;
    if (!search->from_point && take_option(call, at, "frommember", 1))
        return read_member(call, first, search);
    if (!search->from_member && take_option(call, at, "fromlonlat", 2)) {
        search->from_point = true;
        return read_point(call, first, &search->area.centre);
    }
    if (!search->area.is_box && take_option(call, at, "byradius", 2))
        return read_circle(call, first, search);
    if (!search->by_radius && take_option(call, at, "bybox", 3))
        return read_box(call, first, search);
    return STATUS_SYNTAX;
}

static enum status read_option(struct call *call, size_t *at, struct search *search)
{
    bool is_storedist = call_is(call, *at, "storedist");
    if (call_is(call, *at, "withdist")) {
        search->with_distance = true;
    } else if (call_is(call, *at, "withhash")) {
        search->with_hash = true;
    } else if (call_is(call, *at, "withcoord")) {
        search->with_point = true;
    } else if (call_is(call, *at, "any")) {
        search->takes_any = true;
    } else if (call_is(call, *at, "asc") || call_is(call, *at, "desc")) {
        search->order = call_is(call, *at, "asc") ? 1 : -1;
    } else if (take_option(call, at, "count", 1)) {
        int64_t count;
        TRY(call_integer(call, *at, &count));
        if (count <= 0)
            return reply_error(call->reply, "ERR COUNT must be > 0");
        search->most = (size_t)count;
    } else if (search->may_store && search->is_old_form &&
               take_option(call, at, is_storedist ? "storedist" : "store", 1)) {
        search->destination_at = *at;
        search->stores_distance = is_storedist;
    } else if (search->may_store && !search->is_old_form && is_storedist) {
        search->stores_distance = true;
    } else {
        return search->is_old_form ? STATUS_SYNTAX : read_area_option(call, at, search);
    }
    return STATUS_OK;
}

static enum status read_options(struct call *call, size_t first, struct search *search)
{
    for (size_t at = first; at < call->count; at++)
        TRY(read_option(call, &at, search));
    if (search->destination_at && (search->with_distance || search->with_hash || search->with_point))
        return reply_error(call->reply,
                           "ERR %s is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                           search->is_old_form ? "STORE option in GEORADIUS" : "GEOSEARCHSTORE");
    if (!search->is_old_form && !search->from_member && !search->from_point)
        return reply_error(call->reply,
                           "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %.*s",
                           SHOWN(call->args[0]));
    if (!search->is_old_form && !search->by_radius && !search->area.is_box)
        return reply_error(call->reply, "ERR exactly one of BYRADIUS and BYBOX can be specified for %.*s",
                           SHOWN(call->args[0]));
    if (search->takes_any && !search->most)
        return reply_error(call->reply, "ERR the ANY argument requires COUNT argument");
    if (search->most && !search->order && !search->takes_any)
        search->order = 1;
    return STATUS_OK;
}

static bool has_enough(const struct search *search)
{
    return search->takes_any && search->matches.count == search->most;
}

static void consider(void *context, struct zset_item item)
{
    struct search *search = context;
    struct match match = {item};
    if (!has_enough(search) && geo_area_holds(&search->area, geo_point_of(item.score), &match.distance_m))
        VECTOR_PUSH(&search->matches, match);
}

static int compare_matches(const void *first, const void *second, void *context)
{
    const struct match *a = first, *b = second;
    if (a->distance_m == b->distance_m)
        return zset_member_compare(a->item.member, b->item.member);
    return (a->distance_m > b->distance_m ? 1 : -1) * ((const struct search *)context)->order;
}

static void find_matches(struct search *search)
{
    struct geo_range ranges[GEO_MAX_RANGES];
    size_t count = search->zset ? geo_cover(&search->area, ranges) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t end = zset_count_below_score(search->zset, ranges[i].end, false);
        for (size_t rank = zset_count_below_score(search->zset, ranges[i].first, false);
             rank < end && !has_enough(search); rank += ZSET_STEP_ITEMS)
            zset_visit(search->zset, rank, MIN(end - rank, ZSET_STEP_ITEMS), false, consider, search);
    }
    if (search->order && search->matches.count > 1)
        qsort_r(search->matches.items, search->matches.count, sizeof(struct match), compare_matches, search);
    if (search->most)
        search->matches.count = MIN(search->matches.count, search->most);
}

static void reply_matches(struct reply *reply, const struct search *search)
{
    size_t extras = (size_t)search->with_distance + search->with_hash + search->with_point;
    reply_array(reply, search->matches.count);
    for (size_t i = 0; i < search->matches.count; i++) {
        const struct match *match = &search->matches.items[i];
        if (extras > 0)
            reply_array(reply, 1 + extras);
        reply_scalar(reply, scalar_of_member(match->item.member));
        if (search->with_distance)
            reply_distance(reply, match->distance_m / search->unit_m);
        if (search->with_hash)
            reply_integer(reply, (int64_t)match->item.score);
        if (search->with_point)
            reply_point(reply, geo_point_of(match->item.score));
    }
}

static void store_matches(struct call *call, const struct search *search)
{
    struct zset_pile pile = {0};
    for (size_t i = 0; i < search->matches.count; i++) {
        struct match match = search->matches.items[i];
        if (search->stores_distance)
            match.item.score = match.distance_m / search->unit_m;
        pile_append(&pile, match.item);
    }
    struct entry *zset = pile_into_zset(&pile, call->args[search->destination_at]);
    store_zset_replace(call->store, call_key(call, search->destination_at), zset,
                       search->is_old_form ? EVENT_GEORADIUSSTORE : EVENT_GEOSEARCHSTORE);
    reply_integer(call->reply, (int64_t)search->matches.count);
}

static enum status start_search(struct call *call, size_t key_at, bool is_old_form, struct search *search)
{
    *search = (struct search){is_old_form, call->known->command.flags & COMMAND_WRITE};
    return store_read_zset(call->store, call_key(call, key_at), &search->zset);
}

static enum status finish_search(struct call *call, size_t first_option, struct search *search)
{
    TRY(read_options(call, first_option, search));
    find_matches(search);
    if (search->destination_at)
        store_matches(call, search);
    else
        reply_matches(call->reply, search);
    VECTOR_FREE(&search->matches);
    return STATUS_OK;
}

static enum status georadius(struct call *call)
{
    struct search search;
    TRY(start_search(call, 1, true, &search));
    TRY(read_point(call, 2, &search.area.centre));
    TRY(read_circle(call, 4, &search));
    return finish_search(call, 6, &search);
}

static enum status georadiusbymember(struct call *call)
{
    struct search search;
    TRY(start_search(call, 1, true, &search));
    TRY(read_member(call, 2, &search));
    if (search.zset)
        TRY(read_circle(call, 3, &search));
    return finish_search(call, 5, &search);
}

static enum status geosearch(struct call *call)
{
    struct search search;
    TRY(start_search(call, 1, false, &search));
    return finish_search(call, 2, &search);
}

static enum status geosearchstore(struct call *call)
{
    struct search search;
    TRY(start_search(call, 2, false, &search));
    search.destination_at = 1;
    return finish_search(call, 3, &search);
}

#define RADIUS "radius M|KM|FT|MI"
#define CHOICE " [COUNT count [ANY]] [ASC|DESC]"
#define EXTRAS " [WITHCOORD] [WITHDIST] [WITHHASH]"
#define STORES " [STORE key|STOREDIST key]"
#define AREA \
    "FROMMEMBER member|FROMLONLAT longitude latitude BYRADIUS " RADIUS "|BYBOX width height M|KM|FT|MI"

static const struct command COMMANDS[] = {
    {"geoadd", geoadd, -5, COMMAND_GROWS, ONE_KEY,
     "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]",
     "Adds places to a sorted set."},
    {"geopos", geopos, -2, COMMAND_LISTS, ONE_KEY, "key [member ...]", "Reads the coordinates of members."},
    {"geohash", geohash, -2, COMMAND_LISTS, ONE_KEY, "key [member ...]",
     "Reads members as standard geohashes."},
    {"geodist", geodist, -4, COMMAND_LISTS, KEY_AND_MEMBER(2), "key member1 member2 [M|KM|FT|MI]",
     "Tells the distance between two members."},
    {"geosearch", geosearch, -7, COMMAND_READS, ONE_KEY, "key " AREA CHOICE EXTRAS,
     "Finds the members in a circle or a box."},
    {"geosearchstore", geosearchstore, -8, COMMAND_GROWS, TWO_KEYS,
     "destination source " AREA CHOICE " [STOREDIST]", "Stores what GEOSEARCH finds."},
    {"georadius",
     georadius,
     -6,
     COMMAND_GROWS,
     {1, 1, 1, .keyword = KEYWORD_STORE, .keyword_from = 6},
     "key longitude latitude " RADIUS EXTRAS CHOICE STORES,
     "The old form of GEOSEARCH around a point."},
    {"georadius_ro", georadius, -6, COMMAND_READS, ONE_KEY, "key longitude latitude " RADIUS EXTRAS CHOICE,
     "As GEORADIUS, but never stores."},
    {"georadiusbymember",
     georadiusbymember,
     -5,
     COMMAND_GROWS,
     {1, 1, 1, .keyword = KEYWORD_STORE, .keyword_from = 5},
     "key member " RADIUS EXTRAS CHOICE STORES,
     "The old form of GEOSEARCH around a member."},
    {"georadiusbymember_ro", georadiusbymember, -5, COMMAND_READS, ONE_KEY,
     "key member " RADIUS EXTRAS CHOICE, "As GEORADIUSBYMEMBER, but never stores."},
    {0},
};

const struct command_family geo_commands = {"geo", "geo", COMMANDS};
