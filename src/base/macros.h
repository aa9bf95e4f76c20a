/* Compiler attributes, assertions and the few macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "blocks and files are little-endian");

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 8")
/* For the few functions that a busy server spends its time in. All that they call is inlined, up to what is
 * marked NEVER_INLINE, and on x86-64 a second copy uses the newer instructions where the processor has them.
 */
#if defined(__x86_64__) && !defined(__clang__) && !defined(SANITIZED)
#define HOT_PATH __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define HOT_PATH
#endif
/* Marks what crosses between the host and the engine; every other symbol is hidden. */
#define EXPORTED __attribute__((visibility("default")))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define EITHER_WAY(condition) __builtin_expect_with_probability(!!(condition), 1, 0.5)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* For bugs, never for bad input. Stays on in release builds. */
#define ASSERT(condition) (LIKELY(condition) ? (void)0 : assertion_failed(#condition, __FILE__, __LINE__))

_Noreturn void assertion_failed(const char *condition, const char *file, int line) __attribute__((cold));
