/* Reading and showing the value of each type of setting. */
#include "base/settings.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/words.h"

#include <inttypes.h>

struct unit {
    const char *name;
    int64_t factor;
};

static const struct unit SIZE_UNITS[] = {{"", 1},           {"b", 1},       {"k", 1000},
                                         {"kb", KIB},       {"m", 1000000}, {"mb", MIB},
                                         {"g", 1000000000}, {"gb", GIB},    {NULL}};
static const struct unit TIME_UNITS[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {NULL}};
static const char *const CLASS_NAMES[CLIENT_CLASSES] = {"normal", "slave", "pubsub"};

/* In the order in which they are shown. 'A' stands for the first ten. */
static const char EVENT_LETTERS[] = "g$lshzxetdnKEm";
enum {
    EVENT_CLASSES_OF_A = (1 << 10) - 1
};

static bool parse_with_unit(struct bytes text, const struct unit *units, int64_t *value)
{
    size_t digits = 0;
    while (digits < text.length && is_digit(text.data[digits]))
        digits++;
    while (units->name && !bytes_is(bytes_slice(text, digits, text.length), units->name))
        units++;
    uint64_t count;
    return units->name && digits_to_u64(bytes_head(text, digits), &count) &&
           !__builtin_mul_overflow(count, units->factor, value);
}

static bool parse_octal(struct bytes text, int64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '7' || i > 8)
            return false;
        *value = *value * 8 + (text.data[i] - '0');
    }
    return text.length > 0;
}

static bool set_number(const struct setting *setting, int64_t *place, struct bytes text,
                       struct failure *failure)
{
    int64_t value = 0;
    if (setting->type == SETTING_SIZE && !parse_with_unit(text, SIZE_UNITS, &value))
        return failure_set(failure, "argument must be a memory value");
    if (setting->type == SETTING_DURATION && !parse_with_unit(text, TIME_UNITS, &value))
        return failure_set(failure, "argument must be a duration, such as 90s, 30m, 12h or 7d");
    if (setting->type == SETTING_OCTAL && !parse_octal(text, &value))
        return failure_set(failure, "argument couldn't be parsed as an octal number");
    if (setting->type == SETTING_INTEGER && !bytes_to_i64(text, &value))
        return failure_set(failure, "argument couldn't be parsed into an integer");
    if (value < setting->least || value > setting->most)
        return failure_set(failure, "argument must be between %" PRId64 " and %" PRId64 " inclusive",
                           setting->least, setting->most);
    *place = value;
    return true;
}

static bool set_choice(const struct setting *setting, unsigned *place, struct bytes text,
                       struct failure *failure)
{
    for (unsigned i = 0; setting->choices[i]; i++) {
        if (bytes_is(text, setting->choices[i])) {
            *place = i;
            return true;
        }
    }
    struct buffer choices = {0};
    for (unsigned i = 0; setting->choices[i]; i++)
        buffer_printf(&choices, "%s%s", i ? ", " : "", setting->choices[i]);
    failure_set(failure, "argument(s) must be one of the following: %s", choices.data);
    buffer_free(&choices);
    return false;
}

static bool set_output_limits(struct output_limit place[CLIENT_CLASSES], const bytes_vector *words,
                              struct failure *failure)
{
    if (words->count == 0 || words->count % 4 != 0)
        return failure_set(failure,
                           "each limit is a class, a hard size, a soft size and a number of seconds");
    struct output_limit limits[CLIENT_CLASSES];
    memcpy(limits, place, sizeof limits);
    for (const struct bytes *word = words->items; word < words->items + words->count; word += 4) {
        size_t class = bytes_is(word[0], "replica") ? CLIENT_REPLICA : CLIENT_CLASSES;
        for (size_t i = 0; i < CLIENT_CLASSES; i++)
            class = bytes_is(word[0], CLASS_NAMES[i]) ? i : class;
        if (class == CLIENT_CLASSES)
            return failure_set(failure, "the class must be normal, replica or pubsub");
        if (!parse_with_unit(word[1], SIZE_UNITS, &limits[class].hard_bytes) ||
            !parse_with_unit(word[2], SIZE_UNITS, &limits[class].soft_bytes) ||
            !parse_with_unit(word[3], TIME_UNITS, &limits[class].soft_seconds))
            return failure_set(failure, "the limits must be two memory values and a number of seconds");
    }
    memcpy(place, limits, sizeof limits);
    return true;
}

static bool set_save_points(struct save_points *place, const bytes_vector *words, struct failure *failure)
{
    struct save_points save = {.count = words->count / 2};
    bool valid = words->count % 2 == 0 && save.count <= MAX_SAVE_POINTS;
    for (size_t i = 0; valid && i < save.count; i++) {
        struct save_point *point = &save.points[i];
        valid = bytes_to_i64(words->items[2 * i], &point->seconds) && point->seconds > 0 &&
                bytes_to_i64(words->items[2 * i + 1], &point->changes) && point->changes >= 0;
    }
    if (valid)
        *place = save;
    return valid || failure_set(failure, "Invalid save parameters");
}

static bool set_list(const struct setting *setting, void *place, struct bytes text, struct failure *failure)
{
    bytes_vector words = {0};
    char *room = memory_allocate(text.length + 1);
    bool valid = words_split(text, room, &words) || failure_set(failure, "unbalanced quotes");
    if (valid && setting->type == SETTING_SAVE_POINTS)
        valid = set_save_points(place, &words, failure);
    else if (valid)
        valid = set_output_limits(place, &words, failure);
    VECTOR_FREE(&words);
    memory_free(room);
    return valid;
}

static bool set_deadline(struct snapshot_deadline *place, struct bytes text, struct failure *failure)
{
    uint64_t hour, minute;
    int64_t seconds = 0;
    size_t colon = text.length - 3;
    if (text.length > 3 && text.data[colon] == ':' && digits_to_u64(bytes_head(text, colon), &hour) &&
        hour < 24 && digits_to_u64(bytes_slice(text, colon + 1, text.length), &minute) && minute < 60)
        *place = (struct snapshot_deadline){DEADLINE_TIME_OF_DAY, (int64_t)(hour * 3600 + minute * 60)};
    else if (text.length == 0 || (parse_with_unit(text, TIME_UNITS, &seconds) && seconds <= INT32_MAX))
        *place = (struct snapshot_deadline){seconds ? DEADLINE_DURATION : DEADLINE_UNSET, seconds};
    else
        return failure_set(failure,
                           "argument must be a duration such as 90s, 30m or 2h, a time of day such as "
                           "06:30, or empty");
    return true;
}

unsigned event_class(char letter)
{
    const char *found = memchr(EVENT_LETTERS, letter, sizeof EVENT_LETTERS - 1);
    return found ? 1U << (found - EVENT_LETTERS) : letter == 'A' ? EVENT_CLASSES_OF_A : 0;
}

static bool set_event_classes(unsigned *place, struct bytes text, struct failure *failure)
{
    unsigned classes = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!event_class(text.data[i]))
            return failure_set(failure, "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
        classes |= event_class(text.data[i]);
    }
    *place = classes;
    return true;
}

bool setting_takes_words(const struct setting *setting)
{
    return setting->type == SETTING_WORDS || setting->type == SETTING_OUTPUT_LIMITS ||
           setting->type == SETTING_SAVE_POINTS;
}

bool setting_set(const struct setting *setting, struct settings *settings, struct bytes value,
                 struct failure *failure)
{
    void *place = (char *)settings + setting->offset;
    switch (setting->type) {
    case SETTING_BOOL:
        if (!bytes_is(value, "yes") && !bytes_is(value, "no"))
            return failure_set(failure, "argument must be 'yes' or 'no'");
        *(bool *)place = bytes_is(value, "yes");
        return true;
    case SETTING_INTEGER:
    case SETTING_OCTAL:
    case SETTING_SIZE:
    case SETTING_DURATION:
        return set_number(setting, place, value, failure);
    case SETTING_CHOICE:
        return set_choice(setting, place, value, failure);
    case SETTING_TEXT:
    case SETTING_WORDS:
        if (memchr(value.data, '\0', value.length))
            return failure_set(failure, "argument must not hold a NUL byte");
        if (setting->flags & SETTING_FOREIGN && setting->choices && value.length > 0 &&
            !bytes_is(value, setting->choices[0]))
            return failure_set(failure, "this cannot be honoured: %s", setting->choices[1]);
        if (setting->flags & SETTING_SECRET && bytes_is(value, REDACTED))
            return failure_set(failure, "that is what CONFIG GET shows in place of a password");
        memory_free(*(char **)place);
        *(char **)place = bytes_duplicate(value);
        return true;
    case SETTING_OUTPUT_LIMITS:
    case SETTING_SAVE_POINTS:
        return set_list(setting, place, value, failure);
    case SETTING_DEADLINE:
        return set_deadline(place, value, failure);
    case SETTING_EVENT_CLASSES:
        return set_event_classes(place, value, failure);
    }
    return false;
}

static void show_output_limits(const struct output_limit limits[CLIENT_CLASSES], struct buffer *text)
{
    for (size_t i = 0; i < CLIENT_CLASSES; i++)
        buffer_printf(text, "%s%s %" PRId64 " %" PRId64 " %" PRId64, i ? " " : "", CLASS_NAMES[i],
                      limits[i].hard_bytes, limits[i].soft_bytes, limits[i].soft_seconds);
}

static void show_save_points(const struct save_points *save, struct buffer *text)
{
    for (size_t i = 0; i < save->count; i++)
        buffer_printf(text, "%s%" PRId64 " %" PRId64, i ? " " : "", save->points[i].seconds,
                      save->points[i].changes);
}

static void show_deadline(const struct snapshot_deadline *deadline, struct buffer *text)
{
    if (deadline->kind == DEADLINE_DURATION)
        buffer_printf(text, "%" PRId64 "s", deadline->seconds);
    if (deadline->kind == DEADLINE_TIME_OF_DAY)
        buffer_printf(text, "%02" PRId64 ":%02" PRId64, deadline->seconds / 3600,
                      deadline->seconds / 60 % 60);
}

static void show_event_classes(unsigned classes, struct buffer *text)
{
    if ((classes & EVENT_CLASSES_OF_A) == EVENT_CLASSES_OF_A) {
        buffer_append_byte(text, 'A');
        classes -= EVENT_CLASSES_OF_A;
    }
    for (const char *letter = EVENT_LETTERS; *letter; letter++) {
        if (classes & event_class(*letter))
            buffer_append_byte(text, *letter);
    }
}

void setting_show(const struct setting *setting, const struct settings *settings, struct buffer *text)
{
    const void *place = (const char *)settings + setting->offset;
    switch (setting->type) {
    case SETTING_BOOL:
        buffer_printf(text, *(const bool *)place ? "yes" : "no");
        break;
    case SETTING_INTEGER:
    case SETTING_SIZE:
    case SETTING_DURATION:
        buffer_printf(text, "%" PRId64, *(const int64_t *)place);
        break;
    case SETTING_OCTAL:
        buffer_printf(text, "%" PRIo64, *(const uint64_t *)place);
        break;
    case SETTING_CHOICE:
        buffer_printf(text, "%s", setting->choices[*(const unsigned *)place]);
        break;
    case SETTING_TEXT:
    case SETTING_WORDS:
        buffer_printf(text, "%s", *(char *const *)place);
        break;
    case SETTING_OUTPUT_LIMITS:
        show_output_limits(place, text);
        break;
    case SETTING_SAVE_POINTS:
        show_save_points(place, text);
        break;
    case SETTING_DEADLINE:
        show_deadline(place, text);
        break;
    case SETTING_EVENT_CLASSES:
        show_event_classes(*(const unsigned *)place, text);
        break;
    }
}
