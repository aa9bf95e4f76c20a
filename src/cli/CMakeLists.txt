# The operator's tool.
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB tool_sources CONFIGURE_DEPENDS *.c)
add_executable(suanpan ${tool_sources})
target_link_libraries(suanpan PRIVATE core services PkgConfig::HIREDIS ${CSV_LIBRARY})
install(TARGETS suanpan)
