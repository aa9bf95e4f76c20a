/* What an import does about the keys that the server has already. */
#pragma once

/* In the order of EXISTING_CHOICES. */
enum existing {
    EXISTING_UPDATE,
    EXISTING_KEEP,
    EXISTING_REFUSE,
};

#define EXISTING_CHOICES "update|keep|refuse"
