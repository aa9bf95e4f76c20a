#include "base/random.h"

#include <stdlib.h>

uint64_t random_secret(void)
{
    uint64_t secret;
    arc4random_buf(&secret, sizeof secret);
    return secret;
}
