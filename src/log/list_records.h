/* The list rows of RECORD_KINDS: codes 20 to 33. */
#pragma once

#define LIST_RECORDS(X)
