#include "server/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

bool supervisor_waits(const struct settings *settings)
{
    return settings->supervised != SUPERVISED_NO && getenv("NOTIFY_SOCKET");
}

void supervisor_tell(const struct settings *settings, const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !supervisor_waits(settings))
        return;
    struct sockaddr_un address = {AF_UNIX};
    struct bytes name = bytes_head(bytes_of(path), sizeof address.sun_path);
    bytes_copy(address.sun_path, name);
    /* That marks an abstract address. */
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name.length)) < 0)
        notice(NOTICE_WARNING, "systemd cannot be told %s: %s", state, strerror(errno));
    close(fd);
}
