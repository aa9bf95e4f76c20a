# The load generator behind `make bench`.
file(GLOB load_sources CONFIGURE_DEPENDS *.c)
add_executable(suanpan-load ${load_sources})
target_link_libraries(suanpan-load PRIVATE core services)
