# Runs during `cmake --install`: has the built perch print its man page, and installs zsh's completion.

file(MAKE_DIRECTORY ${scratch})
execute_process(COMMAND env -i PERCH_HOME=${scratch} ${perch} manual COMMAND gzip -9n
                OUTPUT_FILE ${scratch}/perch.1.gz COMMAND_ERROR_IS_FATAL ANY)
set(pages ${scratch}/perch.1.gz)
foreach(name ${companions})
  file(CREATE_LINK perch.1.gz ${scratch}/${name}.1.gz SYMBOLIC)
  list(APPEND pages ${scratch}/${name}.1.gz)
endforeach()
file(INSTALL ${pages} DESTINATION ${CMAKE_INSTALL_PREFIX}/${data}/man/man1)

# Debian's zsh reads the first under /usr, and the second under /usr/local.
if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
  set(functions vendor-completions)
else()
  set(functions site-functions)
endif()
file(INSTALL ${source}/deploy/completions/perch.zsh RENAME _perch
     DESTINATION ${CMAKE_INSTALL_PREFIX}/${data}/zsh/${functions})
