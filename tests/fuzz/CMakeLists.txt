# One program has all targets. Every build with unit tests compiles them, so that they keep up with the code.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
add_library(fuzz-targets OBJECT ${fuzz_sources})
target_include_directories(fuzz-targets PRIVATE ../unit)
if(NOT FUZZ)
    target_compile_options(fuzz-targets PRIVATE -O0 -g0 -fno-sanitize=all)
    add_dependencies(unit-tests fuzz-targets)
    return()
endif()

# The host's services, but with the clock and workers of machine.c.
get_target_property(host_sources services SOURCES)
list(FILTER host_sources EXCLUDE REGEX "/(clock|worker)\\.c$")
file(GLOB tool_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.c)
list(FILTER tool_sources EXCLUDE REGEX "/main\\.c$")
add_library(fuzzed-tool STATIC ${tool_sources})
add_library(fuzzed-engine STATIC $<TARGET_OBJECTS:engine-parts>)

pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.1-cjson lua5.1-bitop lua5.1)
add_executable(fuzz ${host_sources} ../unit/simulation/streams.c ../unit/simulation/workload.c)
target_link_libraries(fuzz PRIVATE fuzz-targets fuzzed-engine core fuzzed-tool core PkgConfig::LUA ${CSV_LIBRARY})
# No input may name a file or reach a server of its choice.
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--wrap=glob,--wrap=etcd_call,--wrap=arc4random_buf)
