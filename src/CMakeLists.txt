# Everything below the server and its commands, which the tool and the unit tests use too.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.c types/*.c table/*.c log/*.c store/*.c persist/*.c net/*.c)
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC m)

# What the host offers to that code: see base/host.h.
file(GLOB services_sources CONFIGURE_DEPENDS host/*.c)
add_library(services OBJECT ${services_sources})
target_link_libraries(services PUBLIC Threads::Threads)

add_subdirectory(cli)
