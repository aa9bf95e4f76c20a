#include "cli/scratch.h"

#include "base/notice.h"

static struct settings settings;
static struct store *store;

struct store *scratch_store(void)
{
    /* Notices would go to standard output, among the results. */
    notice_set_level(NOTICE_NOTHING);
    settings_init(&settings);
    settings.databases = setting_find(BYTES("databases"))->most;
    store = store_create(&settings);
    return store;
}
