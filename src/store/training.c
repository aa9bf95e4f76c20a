#include "store/training.h"

#include "base/worker.h"

#include <zdict.h>

enum {
    SAMPLE_BYTES_PER_DICTIONARY_BYTE = 8,
    /* One sample in this many is kept out of the training, to judge its result by. */
    JUDGING_SHARE = 8,
    /* A dictionary stays for good, so it has to save this much more than the one before. */
    LEAST_GAIN_PERCENT = 3,
};

struct training {
    struct text_samples samples;
    struct dictionary result; /* zeroed if there is none */
    bool done;
};

static unsigned judge(const struct dictionary *dictionary, const struct text_samples *samples, size_t count)
{
    ZSTD_CCtx *context = NULL;
    size_t bytes = 0, coded_bytes = 0;
    for (size_t i = 1; i <= count; i++) {
        char room[TEXT_ROOM_SIZE];
        size_t length = samples->lengths.items[samples->lengths.count - i];
        bytes += length;
        struct bytes text = {samples->texts.data + samples->texts.length - bytes, length};
        struct bytes compressed = dictionary_compress(dictionary, &context, text, room);
        coded_bytes += compressed.data ? compressed.length : length;
    }
    ZSTD_freeCCtx(context);
    return (unsigned)(coded_bytes * 1000 / MAX(bytes, 1));
}

void training_job_run(void *job)
{
    struct training *training = job;
    const struct text_samples *samples = &training->samples;
    size_t judging = samples->lengths.count / JUDGING_SHARE,
           room_size = samples->texts.length / SAMPLE_BYTES_PER_DICTIONARY_BYTE;
    char *room = memory_allocate(room_size);
    size_t size = ZDICT_trainFromBuffer(room, room_size, samples->texts.data, samples->lengths.items,
                                        (unsigned)(samples->lengths.count - judging));
    if (!ZDICT_isError(size) && dictionary_load(&training->result, (struct bytes){room, size}, 0))
        training->result.permille = judge(&training->result, samples, judging);
    memory_free(room);
}

static void start(struct coder *coder)
{
    coder->in_training = LINK_OWNER(chain_pop(&coder->untrained), struct lexicon, in_untrained);
    coder->training = memory_allocate(sizeof *coder->training);
    *coder->training = (struct training){coder->in_training->samples};
    coder->in_training->samples = (struct text_samples){0};
    worker_start(WORKER_TRAIN, coder->training);
}

static void take_result(struct lexicon *lexicon, struct training *training)
{
    unsigned permille = (unsigned)(training->samples.coded_bytes * 1000 / training->samples.texts.length);
    if (training->result.for_reading &&
        training->result.permille * 100 < permille * (100 - LEAST_GAIN_PERCENT)) {
        lexicon_add(lexicon, training->result);
        training->result = (struct dictionary){0};
    } else {
        lexicon_keep(lexicon, permille);
    }
}

static void discard(struct coder *coder)
{
    dictionary_free(&coder->training->result);
    text_samples_free(&coder->training->samples);
    memory_free(coder->training);
    coder->training = NULL;
    coder->in_training = NULL;
}

void training_advance(struct store *store)
{
    struct coder *coder = &store->coder;
    if (coder->training) {
        struct lexicon *lexicon = coder->in_training;
        coder->training->done |= worker_collect(WORKER_TRAIN);
        if (!coder->training->done || (lexicon && store->pins > 0 && lexicon->sheet->settled_columns))
            return;
        if (lexicon)
            take_result(lexicon, coder->training);
        discard(coder);
    }
    if (coder->untrained.first)
        start(coder);
}

void training_stop(struct store *store)
{
    if (!store->coder.training)
        return;
    worker_await(WORKER_TRAIN);
    worker_collect(WORKER_TRAIN);
    discard(&store->coder);
}
