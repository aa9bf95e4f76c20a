#include "cli/temporary.h"

#include "base/buffer.h"
#include "cli/report.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Not /tmp, which is often memory. */
static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

int temporary_open(void)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/suanpan-XXXXXX", folder());
    int fd = mkstemp(path.data);
    if (fd < 0 || unlink(path.data) != 0)
        temporary_fail(errno);
    buffer_free(&path);
    return fd;
}

void temporary_fail(int error)
{
    fail("cannot use a temporary file in %s: %s; TMPDIR chooses the folder", folder(), strerror(error));
}
