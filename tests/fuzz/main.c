/* libFuzzer's entry points: `fuzz --target=NAME [its own options]`. It writes files in the current folder. */
#include "base/disk.h"
#include "base/notice.h"
#include "base/random.h"
#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t room);

static const struct target {
    const char *option;
    void (*run)(struct bytes input);
    bool has_words;
} TARGETS[] = {
#define X(name, has_words) {"--target=" #name, fuzz_##name, has_words},
    FUZZ_TARGETS(X)
#undef X
};

static const struct target *target;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    notice_set_level(NOTICE_NOTHING);
    for (target = TARGETS; target < TARGETS + COUNT_OF(TARGETS); target++) {
        if (*argc > 1 && strcmp((*argv)[1], target->option) == 0)
            return 0;
    }
    fputs("The first argument is --target=NAME; tests/fuzz/fuzz.h has the names.\n", stderr);
    exit(EXIT_FAILURE);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    machine_restart();
    target->run((struct bytes){data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed)
{
    return target->has_words && seed % 4 ? mutate_words(data, size, room, seed)
                                         : LLVMFuzzerMutate(data, size, room);
}

struct bytes take_bytes(struct bytes *input, size_t length)
{
    struct bytes taken = bytes_head(*input, length);
    *input = bytes_slice(*input, taken.length, input->length);
    return taken;
}

uint64_t take_number(struct bytes *input, size_t size)
{
    return bytes_to_word(take_bytes(input, size));
}

struct bytes take_until(struct bytes *input, char end)
{
    const char *found = memchr(input->data, end, input->length);
    struct bytes taken = take_bytes(input, found ? (size_t)(found - input->data) : input->length);
    take_bytes(input, 1);
    return taken;
}

size_t piece_size(uint64_t *dice)
{
    return 1 + random_below(dice, (uint64_t)1 << random_below(dice, 10));
}

void write_file(const char *name, struct bytes contents)
{
    int fd;
    ASSERT(disk_open(AT_FDCWD, name, DISK_CREATE, &fd) == 0 && disk_write(fd, 0, contents) == 0);
    disk_close(fd);
}
