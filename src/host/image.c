#include "host/image.h"

#include "base/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEAL_SIZE = sizeof(uint64_t),
    IMAGE_MAX_BYTES = 256 * MIB,
};

static bool read_all(int fd, struct buffer *image, struct failure *failure)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > IMAGE_MAX_BYTES)
        return failure_set(failure, "it is not a regular file of at most 256 MB");
    size_t size = (size_t)status.st_size;
    buffer_reserve(image, size);
    ssize_t count;
    while ((count = read(fd, image->data + image->length, size - image->length)) > 0)
        image->length += (size_t)count;
    return count == 0 || failure_set_errno(failure, errno, "it cannot be read");
}

bool image_read(const char *path, struct buffer *image, struct failure *failure)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return failure_set_errno(failure, errno, "it cannot be opened");
    bool whole = read_all(fd, image, failure);
    close(fd);
    return whole;
}

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

const char *image_find_seal(struct bytes notes)
{
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= notes.length;) {
        memcpy(&note, notes.data + at, sizeof note);
        size_t value_at = at + sizeof note + padded(note.n_namesz);
        at = value_at + padded(note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz == SEAL_SIZE && at <= notes.length)
            return notes.data + value_at;
    }
    return NULL;
}

static bool lies_within(struct bytes image, uint64_t offset, uint64_t size)
{
    return offset <= image.length && size <= image.length - offset;
}

static Elf64_Phdr segment_at(struct bytes image, const Elf64_Ehdr *header, size_t index)
{
    Elf64_Phdr segment;
    memcpy(&segment, image.data + header->e_phoff + index * sizeof segment, sizeof segment);
    return segment;
}

static uint64_t add_range(uint64_t digest, struct bytes image, size_t start, size_t end)
{
    return start < end ? digest_plain(bytes_slice(image, start, end), digest) : digest;
}

bool image_digest(struct bytes image, uint64_t *digest, size_t *seal_at, struct failure *failure)
{
    Elf64_Ehdr header;
    if (image.length < sizeof header || memcmp(image.data, ELFMAG, SELFMAG) != 0)
        return failure_set(failure, "it is not a shared library");
    memcpy(&header, image.data, sizeof header);

    const char *seal = NULL;
    bool whole = lies_within(image, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    for (size_t i = 0; whole && i < header.e_phnum; i++) {
        Elf64_Phdr segment = segment_at(image, &header, i);
        whole = lies_within(image, segment.p_offset, segment.p_filesz);
        if (whole && !seal && segment.p_type == PT_NOTE)
            seal = image_find_seal((struct bytes){image.data + segment.p_offset, segment.p_filesz});
    }
    if (!whole)
        return failure_set(failure, "it is damaged: it ends too early");
    if (!seal)
        return failure_set(failure, "it is not a Suanpan engine");

    /* `strip` changes what the file's header says of sections, and nothing else that gets loaded. */
    *seal_at = (size_t)(seal - image.data);
    *digest = add_range(0, image, 0, offsetof(Elf64_Ehdr, e_shoff));
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment = segment_at(image, &header, i);
        size_t start = MAX(segment.p_offset, sizeof header), end = segment.p_offset + segment.p_filesz;
        if (segment.p_type == PT_LOAD) {
            *digest = add_range(*digest, image, start, MIN(end, *seal_at));
            *digest = add_range(*digest, image, MAX(start, *seal_at + SEAL_SIZE), end);
        }
    }
    return true;
}

bool image_check(struct bytes image, struct failure *failure)
{
    uint64_t digest = 0;
    size_t seal_at = 0;
    return image_digest(image, &digest, &seal_at, failure) &&
           (digest == image_seal_value(image.data + seal_at) ||
            failure_set(failure, "it is damaged: its contents do not match its build id"));
}
