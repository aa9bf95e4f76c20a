#include "base/settings.h"

#include "base/machine.h"
#include "base/memory.h"

const struct setting *setting_at(size_t index)
{
    const struct setting_group *group;
    for (size_t i = 0; (group = setting_group_at(i)); i++) {
        if (index < group->count)
            return &group->settings[index];
        index -= group->count;
    }
    return foreign_setting_at(index);
}

const struct setting *setting_find(struct bytes name)
{
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        if (bytes_is(name, setting->name) || (setting->alias && bytes_is(name, setting->alias)))
            return setting;
    }
    return NULL;
}

void settings_notice_no_effect(struct bytes names)
{
    enum {
        LINE_LENGTH = 400
    };
    while (names.length > 0) {
        size_t length = MIN(names.length, LINE_LENGTH);
        while (length < names.length && names.data[length] != ' ')
            length++;
        notice(NOTICE_NORMAL, "These settings have no effect, since Suanpan works in other ways:%.*s",
               BYTES_ARGS(bytes_head(names, length)));
        names = bytes_slice(names, length, names.length);
    }
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        bool valid = setting_set(setting, settings, bytes_of(setting->initial), &(struct failure){0});
        ASSERT(valid);
    }
    settings->maxmemory = (int64_t)(machine_memory_bytes() / 5 * 4);
}

/* NULL if the setting owns no text. */
static char **text_of(struct settings *settings, const struct setting *setting)
{
    bool is_text = setting->type == SETTING_TEXT || setting->type == SETTING_WORDS;
    return is_text ? (char **)((char *)settings + setting->offset) : NULL;
}

void settings_copy(struct settings *to, const struct settings *from)
{
    *to = *from;
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        char **text = text_of(to, setting);
        if (text)
            *text = bytes_duplicate(bytes_of(*text));
    }
}

void settings_free(struct settings *settings)
{
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        char **text = text_of(settings, setting);
        if (text)
            memory_free(*text);
    }
}
