# Everything below the server and its commands, which the tool and the unit tests use too.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.c grid/*.c types/*.c table/*.c log/*.c store/*.c persist/*.c net/*.c
     query/*.c rdb/*.c repl/*.c cluster/*.c)
add_library(core STATIC ${core_sources})
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)
target_link_libraries(core PUBLIC PkgConfig::OPENSSL)
pkg_check_modules(RDB REQUIRED IMPORTED_TARGET liblzf libisal)
target_link_libraries(core PUBLIC m PkgConfig::RDB PkgConfig::XXHASH PkgConfig::ZSTD)
pkg_check_modules(ETCD REQUIRED IMPORTED_TARGET libcurl jansson)
target_link_libraries(core PUBLIC PkgConfig::ETCD)

# What the host offers to that code: the functions that base/ marks EXPORTED.
file(GLOB services_sources CONFIGURE_DEPENDS host/*.c)
list(FILTER services_sources EXCLUDE REGEX "/(main|crash|engines|trial|seal)\\.c$")
add_library(services OBJECT ${services_sources})
target_link_libraries(services PUBLIC PkgConfig::OPENSSL Threads::Threads)

# The rest of the host. libbacktrace comes with GCC, among whose headers other tools do not look.
execute_process(COMMAND gcc -print-file-name=include OUTPUT_VARIABLE gcc_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
find_file(BACKTRACE_HEADER backtrace.h PATHS ${gcc_headers} REQUIRED)
configure_file(${BACKTRACE_HEADER} gcc/backtrace.h COPYONLY)
add_library(loader OBJECT host/crash.c host/engines.c host/trial.c)
target_include_directories(loader SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/gcc)
target_link_libraries(loader PUBLIC backtrace)

add_executable(suanpan-server host/main.c)
set_target_properties(suanpan-server PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(suanpan-server PRIVATE loader services core ${CMAKE_DL_LIBS})
if(NOT SANITIZE)
    pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(suanpan-server PRIVATE PkgConfig::JEMALLOC)
endif()

file(GLOB engine_sources CONFIGURE_DEPENDS script/*.c commands/*.c server/*.c)
file(GLOB state_headers CONFIGURE_DEPENDS */*.h)
list(FILTER state_headers EXCLUDE REGEX /src/cli/)
add_custom_command(OUTPUT fingerprint.h
                   COMMAND ${PROJECT_SOURCE_DIR}/scripts/fingerprint ${state_headers} ${core_sources}
                           ${engine_sources} > fingerprint.h
                   DEPENDS ${PROJECT_SOURCE_DIR}/scripts/fingerprint ${state_headers} ${core_sources} ${engine_sources})
add_custom_target(fingerprint DEPENDS fingerprint.h)

add_executable(seal-engine host/seal.c)
target_link_libraries(seal-engine PRIVATE services core)

pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.1-cjson lua5.1-bitop lua5.1 libcrypto)

function(add_engine name)
    add_library(${name} MODULE ${ARGN} fingerprint.h)
    set_target_properties(${name} PROPERTIES PREFIX "")
    target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(${name} PRIVATE core PkgConfig::LUA)
    target_link_options(${name} PRIVATE LINKER:--build-id=0x0000000000000000)
    add_custom_command(TARGET ${name} POST_BUILD COMMAND seal-engine $<TARGET_FILE:${name}>)
endfunction()

set(loop_sources server/batch.c server/loop.c server/server.c)
list(FILTER engine_sources EXCLUDE REGEX "/server/(batch|loop|server)\\.c$")
add_library(engine-parts OBJECT ${engine_sources})
target_link_libraries(engine-parts PRIVATE core PkgConfig::LUA)
add_engine(suanpan-engine ${loop_sources} $<TARGET_OBJECTS:engine-parts>)
if(SANITIZE)
    # The tests swap between the two. This has its loop compiled otherwise, and all its code at other offsets.
    add_engine(suanpan-engine-other ${loop_sources} $<TARGET_OBJECTS:engine-parts>)
    target_compile_options(suanpan-engine-other PRIVATE -O0)
    target_link_options(suanpan-engine-other PRIVATE LINKER:--sort-section=alignment,-z,noseparate-code)
    add_dependencies(suanpan-engine-other suanpan-engine)
endif()
add_dependencies(suanpan-server suanpan-engine)
if(NOT SANITIZE)
    # The start-up files and lazy binding bring writable data of their own. The sanitizers need them.
    target_link_options(suanpan-engine PRIVATE -nostartfiles LINKER:-z,now)
    add_test(NAME engine_is_code_only COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-engine $<TARGET_FILE:suanpan-engine>)
endif()

install(TARGETS suanpan-server)
install(TARGETS suanpan-engine DESTINATION lib/suanpan)

add_subdirectory(cli)
