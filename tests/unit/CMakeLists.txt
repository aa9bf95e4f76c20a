# The server with a disk that can be told to fail, for the end-to-end tests. It lies beside its engine.
pkg_check_modules(JEMALLOC QUIET IMPORTED_TARGET jemalloc)
get_target_property(server_libraries suanpan-server LINK_LIBRARIES)
add_executable(suanpan-server-faulty ${PROJECT_SOURCE_DIR}/src/host/main.c ../e2e/support/faulty_disk.c)
set_target_properties(suanpan-server-faulty PROPERTIES ENABLE_EXPORTS ON EXCLUDE_FROM_ALL OFF)
target_link_libraries(suanpan-server-faulty PRIVATE ${server_libraries})

# Each test_*.c is one cmocka program.
add_custom_target(unit-tests)
pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB tests CONFIGURE_DEPENDS test_*.c)

# The host's services, but with a simulated disk, clock and workers.
get_target_property(host_sources services SOURCES)
list(FILTER host_sources EXCLUDE REGEX "/(disk|disk_batch|clock|worker)\\.c$")
file(GLOB simulation_sources CONFIGURE_DEPENDS simulation/*.c)
add_library(simulation OBJECT ${host_sources} ${simulation_sources})

foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    if(name MATCHES "^test_(durability|stream)$")
        target_link_libraries(${name} core simulation PkgConfig::CMOCKA)
    else()
        target_link_libraries(${name} core services PkgConfig::CMOCKA)
    endif()
    add_dependencies(unit-tests ${name})
    add_test(NAME ${name} COMMAND ${name})
endforeach()
