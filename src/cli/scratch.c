#include "cli/scratch.h"

#include "base/notice.h"

void scratch_open(struct scratch *scratch)
{
    /* Notices would go to standard output, among the results. */
    notice_set_level(NOTICE_NOTHING);
    settings_init(&scratch->settings);
    scratch->settings.databases = setting_find(BYTES("databases"))->most;
    scratch->store = store_create(&scratch->settings);
}

/* The system takes the data's memory back far faster. The leak checker wants to see it go. */
void scratch_close(struct scratch *scratch)
{
#ifdef __SANITIZE_ADDRESS__
    store_free(scratch->store);
#endif
    settings_free(&scratch->settings);
}
