# Everything below the server and its commands, which the tool and the unit tests use too.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.c grid/*.c types/*.c table/*.c log/*.c store/*.c persist/*.c net/*.c
     repl/*.c)
add_library(core STATIC ${core_sources})
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
target_link_libraries(core PUBLIC m PkgConfig::ZSTD)

# What the host offers to that code: the functions that base/ marks EXPORTED.
file(GLOB services_sources CONFIGURE_DEPENDS host/*.c)
list(FILTER services_sources EXCLUDE REGEX main.c$)
add_library(services OBJECT ${services_sources})
target_link_libraries(services PUBLIC Threads::Threads)

add_executable(suanpan-server host/main.c)
set_target_properties(suanpan-server PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(suanpan-server PRIVATE services core ${CMAKE_DL_LIBS})
if(NOT SANITIZE)
    pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(suanpan-server PRIVATE PkgConfig::JEMALLOC)
endif()

file(GLOB engine_sources CONFIGURE_DEPENDS commands/*.c server/*.c)
file(GLOB state_headers CONFIGURE_DEPENDS */*.h)
list(FILTER state_headers EXCLUDE REGEX /src/cli/)
add_custom_command(OUTPUT fingerprint.h
                   COMMAND ${PROJECT_SOURCE_DIR}/scripts/fingerprint ${state_headers} ${core_sources}
                           ${engine_sources} > fingerprint.h
                   DEPENDS ${PROJECT_SOURCE_DIR}/scripts/fingerprint ${state_headers} ${core_sources} ${engine_sources})
add_custom_target(fingerprint DEPENDS fingerprint.h)

add_library(suanpan-engine MODULE ${engine_sources} fingerprint.h)
set_target_properties(suanpan-engine PROPERTIES PREFIX "")
target_include_directories(suanpan-engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(suanpan-engine PRIVATE core)
add_dependencies(suanpan-server suanpan-engine)
if(NOT SANITIZE)
    # The start-up files and lazy binding bring writable data of their own. The sanitizers need them.
    target_link_options(suanpan-engine PRIVATE -nostartfiles LINKER:-z,now)
    add_test(NAME engine_is_code_only COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-engine $<TARGET_FILE:suanpan-engine>)
endif()

install(TARGETS suanpan-server)
install(TARGETS suanpan-engine DESTINATION lib/suanpan)

add_subdirectory(cli)
