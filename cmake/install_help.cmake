# Runs during `cmake --install`: has the built perch print its man page, and installs zsh's completion.
# It writes nothing into the build tree, since it may run as root.

set(pages ${CMAKE_INSTALL_PREFIX}/${data}/man/man1)
set(staged $ENV{DESTDIR}${pages})
message(STATUS "Installing: ${staged}/perch.1.gz")
file(MAKE_DIRECTORY ${staged})
execute_process(COMMAND env PERCH_HOME=/nonexistent PERCH_ADDRESS= ${built_perch} manual COMMAND gzip -9n
                OUTPUT_FILE ${staged}/perch.1.gz COMMAND_ERROR_IS_FATAL ANY)
file(CHMOD ${staged}/perch.1.gz PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${pages}/perch.1.gz)
foreach(name ${companions})
  file(CREATE_LINK perch.1.gz ${staged}/${name}.1.gz SYMBOLIC)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${pages}/${name}.1.gz)
endforeach()

# Debian's zsh reads the first under /usr, and the second under /usr/local.
if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
  set(functions vendor-completions)
else()
  set(functions site-functions)
endif()
file(INSTALL ${source}/deploy/completions/perch.zsh RENAME _perch
     DESTINATION ${CMAKE_INSTALL_PREFIX}/${data}/zsh/${functions})
