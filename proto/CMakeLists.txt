# Generated code is included as "perch/v1/session.pb.h".
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Sets `sources` to the C++ that protoc's `kind` generator (cpp or grpc) makes of the named files.
function(generate sources kind)
  set(suffix pb)
  if(kind STREQUAL grpc)
    set(suffix grpc.pb)
  endif()
  foreach(name ${ARGN})
    add_custom_command(
      OUTPUT ${generated}/${name}.${suffix}.cc ${generated}/${name}.${suffix}.h
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --${kind}_out=${generated}
              --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
      DEPENDS ${name}.proto)
    list(APPEND files ${generated}/${name}.${suffix}.cc)
  endforeach()
  set(${sources} ${files} PARENT_SCOPE)
endfunction()

set(services perch/v1/backup_service perch/v1/cluster_service
             perch/v1/access_service perch/v1/artifact_service perch/v1/canary_service perch/v1/daemon_service
             perch/v1/session_service perch/v1/style_service)
generate(messages cpp ${services} perch/v1/artifact perch/v1/canary perch/v1/canary_report
         perch/v1/check perch/v1/event perch/v1/knowledge perch/v1/outcome perch/v1/session
         perch/v1/spec perch/v1/style perch/v1/traffic perch/gateway/v1/gateway perch/keeper/v1/keeper
         perch/store/v1/access_records perch/store/v1/archive_records
         perch/store/v1/canary_records perch/store/v1/records perch/store/v1/style_records
         perch/store/v1/backup_records perch/cluster/v1/cluster etcd/etcd)
generate(stubs grpc ${services})

perch_library(perch_proto SOURCES ${messages} DEPENDS protobuf::libprotobuf)
target_include_directories(perch_proto SYSTEM PUBLIC ${generated})
target_compile_options(perch_proto PRIVATE -w)

perch_library(perch_grpc SOURCES ${stubs} DEPENDS perch_proto perch::grpc_library)
target_compile_options(perch_grpc PRIVATE -w)
set_target_properties(perch_grpc PROPERTIES UNITY_BUILD ON)

# Apart, since perch_grpc is installed for clients.
generate(peer_stubs grpc perch/cluster/v1/cluster)
perch_library(perch_peer_grpc SOURCES ${peer_stubs} DEPENDS perch_proto perch::grpc_library)
target_compile_options(perch_peer_grpc PRIVATE -w)

# gRPC's own health service registers no descriptor, without which reflection cannot describe it.
generate(health cpp grpc/health/v1/health)
add_library(perch_health_descriptor OBJECT ${health})
target_include_directories(perch_health_descriptor SYSTEM PRIVATE ${generated})
target_compile_options(perch_health_descriptor PRIVATE -w)
