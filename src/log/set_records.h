/* The set rows of RECORD_KINDS: codes 34 to 43. */
#pragma once

#define SET_RECORDS(X)
