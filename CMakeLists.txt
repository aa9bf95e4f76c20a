cmake_minimum_required(VERSION 3.25)
project(suanpan VERSION 0.1.0 LANGUAGES C)

option(SANITIZE "Build with sanitizers" OFF)
set(SANITIZERS address,undefined CACHE STRING "Which those are, as -fsanitize takes them")
option(FUZZ "With SANITIZE and clang: instrument for libFuzzer" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

include_directories(src)
add_compile_definitions(_GNU_SOURCE SUANPAN_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -fno-plt -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wundef -Wno-missing-field-initializers)
# A fused multiply and add rounds otherwise, so replies would depend on the processor, and differ from Redis's.
add_compile_options(-ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-mpopcnt)
endif()
if(SANITIZE)
    # Undefined behaviour is SIGILL and a stack trace. Its messages would be most of what an engine swap loads.
    add_compile_options(-O1 -fsanitize=${SANITIZERS} -fsanitize-undefined-trap-on-error -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${SANITIZERS})
    add_compile_definitions(SANITIZED)
else()
    add_compile_options(-O2)
    option(CMAKE_INTERPROCEDURAL_OPTIMIZATION "Optimize across files" ON)
endif()
if(FUZZ)
    # Only GCC defines that macro by itself, and only clang objects to adding 0 to a null pointer.
    add_compile_definitions(__SANITIZE_ADDRESS__)
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -fno-sanitize-trap=all
                        -fno-sanitize-recover=all -gline-tables-only)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

enable_testing()
add_subdirectory(src)
add_subdirectory(bench)
add_subdirectory(packaging)
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
