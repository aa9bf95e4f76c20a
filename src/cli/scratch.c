#include "cli/scratch.h"

#include "base/notice.h"
#include "cli/report.h"
#include "host/memory.h"

#include <errno.h>
#include <fcntl.h>

static void swap_to(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR, 0600);
    if (fd < 0)
        fail("cannot make a temporary file in %s: %s", folder, strerror(errno));
    memory_back_with_file(fd);
}

void scratch_open(struct scratch *scratch, const char *swap_path)
{
    if (swap_path)
        swap_to(swap_path);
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
