# What `cmake --install` installs. The component `service` goes only into the Debian package, since
# it has fixed paths and needs a user.

# perch finds the others beside itself. `perch canary check` needs the fakes, as does a user's CI.
set(companions perch-keeper perch-gateway perch-source-keeper
               perch-fake-agent perch-fake-provider perch-fake-proxy perch-fake-source)
install(TARGETS perch ${companions} COMPONENT programs)

set(data ${CMAKE_INSTALL_DATADIR})
install(FILES deploy/completions/perch.bash DESTINATION ${data}/bash-completion/completions
        RENAME perch COMPONENT programs)
install(FILES deploy/completions/perch.fish DESTINATION ${data}/fish/vendor_completions.d
        COMPONENT programs)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT programs)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT programs)
install(FILES deploy/alerts.yml deploy/config.toml deploy/grafana.json deploy/prometheus.yml
              deploy/systemd/tenant-users.conf
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT programs)

install(CODE "set(built_perch \"$<TARGET_FILE:perch>\")
              set(companions ${companions})
              set(source \"${PROJECT_SOURCE_DIR}\")
              set(data \"${data}\")" COMPONENT programs)
install(SCRIPT cmake/install_help.cmake COMPONENT programs)

install(FILES deploy/systemd/perch.service DESTINATION lib/systemd/system
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/config.toml DESTINATION /etc/perch COMPONENT service EXCLUDE_FROM_ALL)

# perch::v1, the public messages and stubs, from the objects that perch itself links.
add_library(perch_v1 STATIC
  "$<FILTER:$<TARGET_OBJECTS:perch_proto>,INCLUDE,/generated/perch/v1/[^/]*$>"
  $<TARGET_OBJECTS:perch_grpc>)
set_target_properties(perch_v1 PROPERTIES EXPORT_NAME v1 LINKER_LANGUAGE CXX)
target_link_libraries(perch_v1 INTERFACE perch::grpc_library protobuf::libprotobuf)
target_compile_features(perch_v1 INTERFACE cxx_std_17)
install(TARGETS perch_v1 EXPORT perch COMPONENT stubs INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY proto/perch/v1 ${PROJECT_BINARY_DIR}/proto/generated/perch/v1
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/perch COMPONENT stubs
        FILES_MATCHING PATTERN *.proto PATTERN *.h)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/perch)
configure_file(cmake/perch-config.cmake.in perch-config.cmake @ONLY)
write_basic_package_version_file(perch-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT perch NAMESPACE perch:: FILE perch-targets.cmake DESTINATION ${package}
        COMPONENT stubs)
install(FILES ${PROJECT_BINARY_DIR}/perch-config.cmake ${PROJECT_BINARY_DIR}/perch-config-version.cmake
              cmake/grpc.cmake
        DESTINATION ${package} COMPONENT stubs)
