#include "net/endpoint.h"

#include "base/number.h"

bool host_read(struct bytes text, char host[HOST_TEXT_SIZE])
{
    bool valid = text.length > 0 && text.length < HOST_TEXT_SIZE;
    for (size_t i = 0; valid && i < text.length; i++)
        valid = text.data[i] > ' ' && text.data[i] <= '~' && !strchr(",=\"'\\", text.data[i]);
    if (valid)
        *bytes_copy(host, text) = '\0';
    return valid;
}

bool endpoint_read(struct bytes host, struct bytes port, struct endpoint *endpoint)
{
    return host_read(host, endpoint->host) && bytes_to_i64(port, &endpoint->port) && endpoint->port > 0 &&
           endpoint->port <= UINT16_MAX;
}
