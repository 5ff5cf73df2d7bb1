# The Debian packages that `./dev package` makes: perch, and libperch-dev with the C++ stubs.

# A package fits only the release whose libraries it was built on. "+deb13" upgrades "+deb12".
cmake_host_system_information(RESULT distribution QUERY DISTRIB_ID)
cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_ID)
string(REPLACE debian deb distribution "${distribution}")
set(CPACK_DEBIAN_PACKAGE_VERSION ${PROJECT_VERSION}+${distribution}${release})
set(PERCH_MAINTAINER "perch maintainers <perch@example.org>" CACHE STRING "For the packages")

# What Debian's policy asks of each package, in a component of the package's name.
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${PROJECT_BINARY_DIR}/changelog
     "perch (${CPACK_DEBIAN_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
     "  * Built from the source tree, whose git log has the changes.\n\n"
     " -- ${PERCH_MAINTAINER}  ${now}\n")
execute_process(COMMAND gzip -9nf ${PROJECT_BINARY_DIR}/changelog)
foreach(name perch libperch-dev)
  install(FILES ${PROJECT_BINARY_DIR}/changelog.gz deploy/debian/copyright
          DESTINATION share/doc/${name} COMPONENT ${name} EXCLUDE_FROM_ALL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT ${PERCH_MAINTAINER})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_COMPONENTS_ALL programs service stubs perch libperch-dev)
set(CPACK_COMPONENT_PROGRAMS_GROUP main)
set(CPACK_COMPONENT_SERVICE_GROUP main)
set(CPACK_COMPONENT_PERCH_GROUP main)
set(CPACK_COMPONENT_STUBS_GROUP dev)
set(CPACK_COMPONENT_LIBPERCH-DEV_GROUP dev)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME perch)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "adduser, ca-certificates, libcurl4, git")
set(CPACK_DEBIAN_MAIN_DESCRIPTION
"service that runs coding agents for orchestrators
perch runs Claude Code, Codex and OpenCode, over gRPC or from the command line.
It launches each task at most once, stores every byte that the agent wrote,
and returns a short result. The agents are not included.")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)

set(CPACK_DEBIAN_DEV_PACKAGE_NAME libperch-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libprotobuf-dev")
set(CPACK_DEBIAN_DEV_DESCRIPTION
"C++ stubs for the API of perch, which runs coding agents
This package has the .proto files of perch's gRPC API, their C++ messages and
stubs as a static library, and a CMake package for them.")

include(CPack)
