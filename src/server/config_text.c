#include "server/config_text.h"

#include "base/digest.h"
#include "base/disk.h"
#include "base/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_SIZE = 16 * 1024 * 1024,
    CHECKSUM_TEXT_SIZE = 17,
};

#define UNFINISHED "\n# An unfinished rewrite, which is read in place of all other lines: "

bool config_text_next_line(struct bytes text, struct config_line *line)
{
    bool has_byte_order_mark = line->number == 0 && bytes_equal(bytes_head(text, 3), BYTES("\xef\xbb\xbf"));
    size_t start = has_byte_order_mark ? 3 : line->next, end = start;
    if (start >= text.length)
        return false;
    while (end < text.length && text.data[end] != '\n' && text.data[end] != '\r')
        end++;
    bool is_crlf = end + 1 < text.length && text.data[end] == '\r' && text.data[end + 1] == '\n';
    *line = (struct config_line){line->number + 1, start, end, MIN(end + 1 + is_crlf, text.length)};
    return true;
}

bool config_words_split(struct bytes line, struct config_words *words, struct failure *failure)
{
    *words = (struct config_words){0};
    while (line.length > 0 && (line.data[0] == ' ' || line.data[0] == '\t'))
        line = bytes_slice(line, 1, line.length);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    if (memchr(line.data, '\0', line.length))
        return failure_set(failure, "there is a NUL byte; save the file as UTF-8");
    words->room = memory_allocate(line.length);
    return words_split(line, words->room, &words->list) || failure_set(failure, "the quotes are unbalanced");
}

void config_words_free(struct config_words *words)
{
    VECTOR_FREE(&words->list);
    memory_free(words->room);
}

void config_text_add_word(struct buffer *text, struct bytes word)
{
    bool is_plain = word.length > 0;
    for (size_t i = 0; i < word.length; i++)
        is_plain &= word.data[i] > ' ' && word.data[i] <= '~' && word.data[i] != '"' && word.data[i] != '\'';
    if (is_plain)
        buffer_append(text, word);
    else
        buffer_append_quoted(text, word);
}

static const char *checksum_of(struct bytes text, char room[CHECKSUM_TEXT_SIZE])
{
    snprintf(room, CHECKSUM_TEXT_SIZE, "%016" PRIx64, digest_plain(text, 0));
    return room;
}

/* Replaces the text by that of its last unfinished rewrite that is whole, or else cuts the others off. */
static void take_unfinished(struct buffer *text)
{
    struct bytes all = buffer_bytes(text), mark = bytes_of(&UNFINISHED[1]);
    struct buffer found = {0};
    size_t kept = 0; /* up to the last line that is neither blank nor of a rewrite */
    bool ends_torn = false;
    for (struct config_line line = {0}; config_text_next_line(all, &line);) {
        if (!bytes_equal(bytes_head(bytes_slice(all, line.start, line.end), mark.length), mark)) {
            ends_torn &= line.start == line.end;
            kept = line.start == line.end ? kept : line.next;
            continue;
        }
        struct config_words words;
        char checksum[CHECKSUM_TEXT_SIZE];
        if (config_words_split(bytes_slice(all, line.start + mark.length, line.end), &words,
                               &(struct failure){0}) &&
            words.list.count == 2 &&
            bytes_is(words.list.items[0], checksum_of(words.list.items[1], checksum))) {
            found.length = 0;
            buffer_append(&found, words.list.items[1]);
        }
        config_words_free(&words);
        ends_torn = true;
    }
    if (found.data) {
        buffer_free(text);
        *text = found;
    } else if (ends_torn) {
        text->length = kept;
    }
}

int config_text_read(const char *path, struct buffer *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    while (file && !feof(file) && !ferror(file) && text->length <= MAX_FILE_SIZE)
        text->length += fread(buffer_reserve(text, BUFSIZ), 1, BUFSIZ, file);
    int error = !file || ferror(file) ? errno : text->length > MAX_FILE_SIZE ? EFBIG : 0;
    if (file && file != stdin)
        fclose(file);
    if (!error)
        take_unfinished(text);
    return error;
}

static int write_and_sync(int fd, uint64_t offset, struct bytes text)
{
    int error = disk_write(fd, offset, text);
    return error ? error : disk_sync(fd);
}

static int sync_folder_of(const char *path)
{
    char *copy = bytes_duplicate(bytes_of(path));
    int folder, error = disk_open_folder(dirname(copy), &folder);
    memory_free(copy);
    if (error)
        return error;
    error = disk_sync_folder(folder);
    disk_close(folder);
    return error;
}

static int write_by_renaming(const char *path, const struct stat *wanted, struct bytes text)
{
    struct buffer name = {0};
    buffer_printf(&name, "%s.tmp-XXXXXX", path);
    int fd = mkostemp(name.data, O_CLOEXEC), error;
    if (fd < 0 || fchown(fd, wanted->st_uid, wanted->st_gid) < 0 || fchmod(fd, wanted->st_mode & 0777) < 0)
        error = errno;
    else
        error = write_and_sync(fd, 0, text);
    if (!error && rename(name.data, path) < 0)
        error = errno;
    if (fd >= 0 && error)
        unlink(name.data);
    if (fd >= 0)
        close(fd);
    buffer_free(&name);
    return error ? error : sync_folder_of(path);
}

static int write_in_place(int fd, size_t old_size, struct bytes text)
{
    struct buffer tail = {0};
    char checksum[CHECKSUM_TEXT_SIZE];
    while (old_size + tail.length < text.length)
        buffer_append_byte(&tail, '\n');
    buffer_printf(&tail, UNFINISHED "%s ", checksum_of(text, checksum));
    buffer_append_quoted(&tail, text);
    buffer_append_byte(&tail, '\n');
    int error =
        old_size + tail.length > MAX_FILE_SIZE ? EFBIG : write_and_sync(fd, old_size, buffer_bytes(&tail));
    buffer_free(&tail);
    if (error) {
        int also = disk_truncate(fd, old_size);
        return also ? also : error;
    }
    error = write_and_sync(fd, 0, text);
    error = error ? error : disk_truncate(fd, text.length);
    return error ? error : disk_sync(fd);
}

/* The file is a mount point, its folder is closed, or only its owner could make its like. */
static bool rules_out_renaming(int error)
{
    return error == EBUSY || error == EXDEV || error == EACCES || error == EPERM || error == EROFS ||
           error == EINVAL;
}

static int write_file(const char *path, struct bytes text, bool is_secret)
{
    struct stat status = {.st_uid = (uid_t)-1, .st_gid = (gid_t)-1, .st_mode = 0640};
    /* Renaming could replace a file that is not to be written. */
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? write_by_renaming(path, &status, text) : errno;
    int error = fstat(fd, &status) < 0 ? errno : S_ISREG(status.st_mode) ? 0 : ENOTSUP;
    if (!error && is_secret) {
        status.st_mode &= ~(mode_t)S_IRWXO;
        fchmod(fd, status.st_mode & 0777);
    }
    if (!error && (status.st_nlink > 1 || rules_out_renaming(error = write_by_renaming(path, &status, text))))
        error = write_in_place(fd, (size_t)status.st_size, text);
    close(fd);
    return error;
}

bool config_text_write(const char *path, struct bytes text, bool is_secret, struct failure *failure)
{
    char *target = realpath(path, NULL);
    int error = text.length > MAX_FILE_SIZE ? EFBIG : write_file(target ? target : path, text, is_secret);
    free(target);
    return !error || failure_set_errno(failure, error, "%s cannot be written", path);
}
