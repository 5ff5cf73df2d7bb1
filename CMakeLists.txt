cmake_minimum_required(VERSION 3.25)
project(perch VERSION 0.1.0 LANGUAGES C CXX)

option(PERCH_BUILD_TESTS "Offer the target `tests`" ON)
option(PERCH_WERROR "Treat compiler warnings as errors" OFF)
set(PERCH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(policy)
add_subdirectory(artifacts)
add_subdirectory(executors)
add_subdirectory(supervisor)
add_subdirectory(tests/fakes)
add_subdirectory(tools/ranker EXCLUDE_FROM_ALL)

if(PERCH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
