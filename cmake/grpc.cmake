# Declares perch::grpc_library, Debian's gRPC. Its CMake package insists on plugins for every
# language, and pkg-config takes up to a minute to walk its dependencies on Abseil.
# perch's own CMake package includes this file too.

if(NOT TARGET perch::grpc_library)
  find_package(absl CONFIG REQUIRED)
  find_path(PERCH_GRPC_INCLUDE_DIR grpcpp/grpcpp.h REQUIRED)
  add_library(perch::grpc_library INTERFACE IMPORTED)
  target_include_directories(perch::grpc_library INTERFACE ${PERCH_GRPC_INCLUDE_DIR})
  foreach(perch_name grpc++ grpc gpr)
    find_library(PERCH_${perch_name}_LIBRARY ${perch_name} REQUIRED)
    target_link_libraries(perch::grpc_library INTERFACE ${PERCH_${perch_name}_LIBRARY})
  endforeach()
  target_link_libraries(perch::grpc_library INTERFACE absl::cord absl::status absl::synchronization)
endif()
