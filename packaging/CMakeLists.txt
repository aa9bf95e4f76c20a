# What is installed beside the programs, and the Debian package of it all.

function(add_man_page program summary)
    set(page ${CMAKE_CURRENT_BINARY_DIR}/${program}.1)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/man-page)
    add_custom_command(OUTPUT ${page}.gz
                       COMMAND ${script} $<TARGET_FILE:${program}> ${PROJECT_VERSION} ${summary} > ${page}
                       COMMAND gzip -9nf ${page}
                       DEPENDS ${program} ${script} VERBATIM)
    add_custom_target(${program}-man-page ALL DEPENDS ${page}.gz)
    install(FILES ${page}.gz DESTINATION share/man/man1)
endfunction()

add_man_page(suanpan-server "a Redis-protocol server for billions of counters")
add_man_page(suanpan "the operator's tool for Suanpan servers")

set(config ${CMAKE_CURRENT_BINARY_DIR}/suanpan.conf)
add_custom_command(OUTPUT ${config}
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/default-config $<TARGET_FILE:suanpan-server> > ${config}
                   DEPENDS suanpan-server default-config VERBATIM)
add_custom_target(default-config ALL DEPENDS ${config})

install(FILES ${config} alerts.yml DESTINATION share/suanpan)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/suanpan)
install(FILES ../LICENSE DESTINATION share/doc/suanpan RENAME copyright)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/suanpan PATTERN __pycache__ EXCLUDE)

# Only in the package, since they count on its user and its paths.
install(FILES debian/suanpan.service DESTINATION lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES debian/needrestart.conf DESTINATION /etc/needrestart/conf.d RENAME suanpan.conf
        COMPONENT service EXCLUDE_FROM_ALL)

# Nothing is stripped: a crash report takes its files and lines from the debugging information.
set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} suanpan ALL / ${PROJECT_BINARY_DIR} suanpan service /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Suanpan authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Redis-protocol server for billions of counters")
set(CPACK_PACKAGE_DESCRIPTION "Suanpan keeps a counter in a few bytes, logs every write, and takes snapshots
without forking. This package has the server, its systemd unit, and the
operator's tool.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, tzdata")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS redis-tools)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
