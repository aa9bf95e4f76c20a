#include "cli/timeline.h"

#include <inttypes.h>

struct archive_file *timeline_segment_before(const struct archive *archive, struct moment moment)
{
    struct archive_file *found = archive->segments.items;
    for (struct archive_file *segment = found; segment; segment = archive_next_segment(archive, segment)) {
        const struct file_header *header = &segment->frames.header;
        if (!segment->has_header)
            continue;
        if (moment.is_time ? header->time_ms >= moment.time_ms : header->position >= moment.position)
            break;
        found = segment;
    }
    return found;
}

/* Before the first group that is not wholly before the moment, or else after all that is sound. */
static struct cut find_cut(struct archive_file *segment, struct moment moment)
{
    struct cut cut = {segment, .time_ms = segment->frames.header.time_ms};
    struct pass pass = pass_start(segment);
    bool found = false;
    for (struct record record; !found && pass_next_record(&pass, &record);) {
        if (!cut.next_kind) {
            cut.position = record.position;
            cut.next_kind = record_shape(record.head.kind)->name;
            cut.next_ms = record.time_ms;
        }
        found = moment.is_time ? record.time_ms >= moment.time_ms : pass.records.position > moment.position;
        if (!found && record.ends_group)
            cut = (struct cut){segment, .time_ms = record.time_ms};
    }
    pass_finish(&pass);
    return found ? cut : (struct cut){segment, segment->end, cut.time_ms};
}

struct cut timeline_cut(struct archive_file *segment, uint64_t position)
{
    return find_cut(segment, (struct moment){.position = position});
}

static struct archive_file *first_segment_of(const struct archive *archive,
                                             const struct archive_file *snapshot)
{
    struct archive_file *segment =
        archive_find_segment(archive, snapshot ? snapshot->frames.header.sequence : 1);
    uint64_t start = snapshot ? snapshot->id.number : 0;
    return segment && segment->has_header && segment->frames.header.position <= start ? segment : NULL;
}

struct archive_file *timeline_snapshot_end(const struct archive *archive, struct archive_file *snapshot,
                                           struct failure *why)
{
    if (!archive_verify(snapshot)) {
        *why = snapshot->fault;
        return NULL;
    }
    struct archive_file *segment = first_segment_of(archive, snapshot);
    if (!segment) {
        char name[FILE_NAME_SIZE];
        failure_set(
            why, "%s lacks its log: %s is missing or damaged", snapshot->frames.name,
            folder_file_name(name, FILE_SEGMENT, (struct data_file){snapshot->frames.header.sequence, true}));
        return NULL;
    }
    for (;; segment++) {
        enum sequel sequel = archive_sequel(archive, segment, why);
        if (segment->end >= snapshot->end)
            return segment;
        if (sequel != SEQUEL_JOINED)
            break;
    }
    failure_set(why,
                "%s needs the log up to position %" PRIu64 ", but that stops at offset %" PRIu64 " of %s",
                snapshot->frames.name, snapshot->end, segment->sound_size, segment->frames.name);
    return NULL;
}

/* Whether the log is unbroken from the start of one segment to the start of another. */
static bool leads_to(const struct archive *archive, struct archive_file *from, const struct archive_file *to,
                     struct failure *why)
{
    while (from < to && archive_sequel(archive, from, why) == SEQUEL_JOINED)
        from++;
    return from == to;
}

static bool plan_for(const struct archive *archive, struct cut cut, struct plan *plan, struct failure *why)
{
    failure_set(why, "no snapshot ends before it, and the log does not go back to its beginning");
    for (size_t i = archive->snapshots.count; i-- > 0;) {
        struct archive_file *snapshot = &archive->snapshots.items[i];
        if (snapshot->id.number > cut.position)
            continue;
        if (!archive_verify(snapshot)) {
            *why = snapshot->fault;
            continue;
        }
        *plan = (struct plan){snapshot, first_segment_of(archive, snapshot), cut};
        /* An older one would need all of this log too. */
        if (snapshot->end <= cut.position && plan->first_segment)
            return leads_to(archive, plan->first_segment, cut.segment, why);
    }
    *plan = (struct plan){NULL, first_segment_of(archive, NULL), cut};
    return plan->first_segment && leads_to(archive, plan->first_segment, cut.segment, why);
}

/* The time up to which nothing is known to have changed after a cut that ends a stretch of log. */
static int64_t quiet_until_ms(const struct archive *archive, struct cut cut, enum sequel sequel)
{
    const struct stamps *stamps = &archive->stamps;
    int64_t time_ms = 0;
    if (sequel == SEQUEL_DROPPED)
        time_ms = stamps_find_drop(stamps, cut.position)->time_ms;
    else if (sequel == SEQUEL_END || sequel == SEQUEL_TORN)
        time_ms = stamps->is_backup ? stamps->finished.time_ms : archive->opened_ms;
    return MAX(time_ms, cut.time_ms) + 1;
}

bool timeline_plan_until(const struct archive *archive, struct moment moment, struct plan *plan,
                         struct failure *why)
{
    struct archive_file *segment = timeline_segment_before(archive, moment);
    const struct file_header *header = &segment->frames.header;
    if (!segment->has_header)
        return failure_set(why, "%s", segment->fault.message);
    if (moment.is_time ? moment.time_ms < header->time_ms : moment.position < header->position)
        return failure_set(why, "it is before the oldest log that is kept");

    for (;; segment++) {
        struct cut cut = find_cut(segment, moment);
        if (cut.next_kind)
            return plan_for(archive, cut, plan, why);
        enum sequel sequel = archive_sequel(archive, segment, why);
        if (sequel == SEQUEL_JOINED)
            continue;
        if (moment.is_time ? moment.time_ms <= quiet_until_ms(archive, cut, sequel)
                           : moment.position <= cut.position)
            return plan_for(archive, cut, plan, why);
        return sequel <= SEQUEL_TORN ? failure_set(why, "it is after the end of the log") : false;
    }
}

/* Whether a snapshot shows that the log once went further than the plan. */
static bool is_outrun(const struct archive *archive, const struct plan *plan, struct failure *why)
{
    for (size_t i = archive->snapshots.count; i-- > 0 && &archive->snapshots.items[i] != plan->snapshot;) {
        struct archive_file *snapshot = &archive->snapshots.items[i];
        if (archive_verify(snapshot) ? snapshot->end > plan->cut.position
                                     : snapshot->id.number >= plan->cut.position)
            return !timeline_snapshot_end(archive, snapshot, why);
    }
    return false;
}

bool timeline_plan_newest(const struct archive *archive, struct plan *plan, bool *loses, struct failure *why)
{
    *loses = false;
    /* After a gap, log without a snapshot leads nowhere, and a server too falls back to before the gap. */
    for (size_t i = archive->segments.count; i-- > 0;) {
        struct archive_file *segment = &archive->segments.items[i];
        struct failure cause;
        enum sequel sequel = archive_sequel(archive, segment, &cause);
        if (sequel == SEQUEL_DAMAGE) {
            *loses = true;
            *why = cause;
        }
        if (sequel == SEQUEL_JOINED || !segment->has_header)
            continue;
        if (plan_for(archive, timeline_cut(segment, UINT64_MAX), plan, *loses ? &cause : why)) {
            *loses = *loses || is_outrun(archive, plan, why);
            return true;
        }
    }
    return false;
}

/* From the oldest base in the unbroken log between two segments. */
static bool plan_widest(const struct archive *archive, struct archive_file *first, struct archive_file *last,
                        struct plan *plan)
{
    *plan = (struct plan){NULL, first, timeline_cut(last, UINT64_MAX)};
    if (first == first_segment_of(archive, NULL))
        return true;
    for (size_t i = 0; i < archive->snapshots.count; i++) {
        plan->snapshot = &archive->snapshots.items[i];
        plan->first_segment = first_segment_of(archive, plan->snapshot);
        if (plan->first_segment && plan->first_segment >= first && plan->first_segment <= last &&
            archive_verify(plan->snapshot) && plan->snapshot->end <= last->end)
            return true;
    }
    return false;
}

plan_vector timeline_ranges(const struct archive *archive)
{
    plan_vector ranges = {0};
    struct archive_file *first = archive->segments.items;
    for (struct archive_file *last = first; last; last = archive_next_segment(archive, last)) {
        if (archive_sequel(archive, last, &(struct failure){0}) == SEQUEL_JOINED)
            continue;
        struct plan plan;
        if (plan_widest(archive, first, last, &plan))
            VECTOR_PUSH(&ranges, plan);
        first = last + 1;
    }
    return ranges;
}

void timeline_describe(const struct archive *archive, struct buffer *text)
{
    plan_vector ranges = timeline_ranges(archive);
    for (size_t i = 0; i < ranges.count; i++) {
        const struct plan *range = &ranges.items[i];
        struct failure why;
        struct cut start = timeline_cut(range->first_segment, 0);
        struct archive_file *segment =
            range->snapshot ? timeline_snapshot_end(archive, range->snapshot, &why) : NULL;
        if (segment)
            start = timeline_cut(segment, range->snapshot->end);
        enum sequel sequel = archive_sequel(archive, range->cut.segment, &why);
        buffer_printf(text, "Restorable: positions %" PRIu64 " to %" PRIu64 ", from %s to %s\n",
                      start.position, range->cut.position, show_time(start.time_ms + 1).text,
                      show_time(quiet_until_ms(archive, range->cut, sequel)).text);
        if (sequel == SEQUEL_GAP || sequel == SEQUEL_DROPPED)
            buffer_printf(text, "Then %s\n", why.message);
    }
    if (ranges.count == 0)
        buffer_printf(text, "Nothing is restorable\n");
    VECTOR_FREE(&ranges);
}
