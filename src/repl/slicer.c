#include "repl/slicer.h"

#include "base/clock.h"

enum {
    /* The taker applies a message at once, in about a millisecond. */
    MESSAGE_BYTES = 32 * 1024,
    MESSAGE_ROWS = 2048,
    BUDGET_US = 500,
};

static void begin_message(struct record_writer *records, struct wire_slice head)
{
    records->output.length = 0;
    record_end_group(records);
    record_reset(records);
    buffer_append(&records->output, WIRE_PAYLOAD(head));
}

struct slicer *slicer_start(struct store *store, const struct key_filter *filter)
{
    struct slicer *slicer = memory_allocate_zeroed(sizeof *slicer);
    slicer->log_start = log_end(store->log);
    slicer->compressor = ZSTD_createCCtx();
    ASSERT(slicer->compressor);
    for (unsigned i = 0; i < store->database_count; i++)
        slicer->total_keys += database_size(store->databases[i]);
    slice_start(&slicer->slice, store, filter);
    slicer->records.now_ms = store->now_ms;
    begin_message(&slicer->records, (struct wire_slice){0});
    slice_describe_tables(store, &slicer->records);
    return slicer;
}

void slicer_stop(struct slicer *slicer, struct store *store)
{
    slice_stop(&slicer->slice, store);
    record_writer_free(&slicer->records);
    ZSTD_freeCCtx(slicer->compressor);
    memory_free(slicer);
}

static bool message_is_full(const struct slicer *slicer)
{
    return slicer->records.output.length >= MESSAGE_BYTES ||
           slicer->slice.packed_rows - slicer->sent_rows >= MESSAGE_ROWS;
}

enum status slicer_advance(struct slicer *slicer, struct store *store, struct wire_writer *wire)
{
    struct slice *slice = &slicer->slice;
    struct record_writer *records = &slicer->records;
    records->now_ms = store->now_ms;
    for (int64_t end_us = clock_steady_us() + BUDGET_US;
         !slice->is_done && (!message_is_full(slicer) || !slice_is_between_values(slice));) {
        if (clock_steady_us() >= end_us)
            return STATUS_OK;
        TRY(slice_copy_some(slice, store, records));
    }
    for (struct bytes left = buffer_bytes(&records->output); left.length > 0;)
        wire_write_part(wire, WIRE_SLICE, &left, WIRE_PART_SIZE, slicer->compressor);
    slicer->sent_rows = slice->packed_rows;
    begin_message(records, (struct wire_slice){
                               .permille = MIN(slice->seen_keys * 1000 / MAX(slicer->total_keys, 1), 999)});
    return STATUS_OK;
}

static bool is_wanted(const struct sieve *sieve, const struct record_head *head)
{
    enum record_scope scope = record_shape(head->kind)->scope;
    if (record_scope_is_key(scope))
        return key_filter_passes(&sieve->filter, head->key);
    /* The taker's own rows are no business of this server's, and ROWS are of keys that it does not own. */
    return scope == SCOPE_TABLE && head->kind != RECORD_ROWS && head->kind != RECORD_TABLE_DROP &&
           head->kind != RECORD_TABLE_FORGET;
}

bool sieve_sift(struct sieve *sieve, struct bytes *batch, uint64_t end, struct failure *failure)
{
    struct record_writer *writer = &sieve->writer;
    sieve->reader.input = *batch;
    sieve->reader.position = end - batch->length;
    begin_message(writer, (struct wire_slice){end >= sieve->whole_at ? end : 0, 1000});

    struct record record;
    enum record_outcome outcome;
    while ((outcome = record_read(&sieve->reader, &record)) == RECORD_READ) {
        enum record_kind kind = record.head.kind;
        if (record.position < sieve->start)
            continue;
        if (kind == RECORD_FLUSHDB || kind == RECORD_FLUSHALL || kind == RECORD_SWAPDB)
            return failure_set(failure, "there was a %s meanwhile", record_shape(kind)->name);
        if (!is_wanted(sieve, &record.head))
            continue;
        writer->now_ms = record.time_ms;
        record_begin(writer, &record.head);
        buffer_append(&writer->output, record.items);
        record_finish(writer);
    }
    *batch = buffer_bytes(&writer->output);
    return outcome == RECORD_INPUT_ENDED || failure_set(failure, "the log has a malformed record");
}

void sieve_free(struct sieve *sieve)
{
    if (!sieve)
        return;
    record_reader_clear(&sieve->reader);
    record_writer_free(&sieve->writer);
    memory_free(sieve);
}
