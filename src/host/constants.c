/* What is found out once, before main, and only read afterwards. */
#include "base/bits.h"
#include "base/digest.h"

#include <stdio.h>
#include <stdlib.h>

bool processor_deposits_quickly, processor_has_avx2;
uint64_t digest_secret[2];

__attribute__((constructor)) static void set_constants(void)
{
    arc4random_buf(digest_secret, sizeof digest_secret);
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("popcnt")) {
        fputs("Suanpan needs a processor with POPCNT. Give a virtual machine x86-64-v2 or newer.\n", stderr);
        exit(EXIT_FAILURE);
    }
    processor_has_avx2 = __builtin_cpu_supports("avx2");
    /* Before Zen 3, AMD's processors run PDEP in microcode. */
    processor_deposits_quickly =
        __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#endif
}
