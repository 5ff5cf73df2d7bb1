# What the daemon shares with the gateway and with a source's keeper.
perch_library(perch_knowledge_files SOURCES call_log.cc source_keeper.cc DEPENDS perch_base perch_proto)

perch_library(perch_knowledge
  SOURCES catalogue.cc http_source.cc json_rpc.cc kept_source.cc line_socket.cc mcp_endpoint.cc
          router.cc stdio_server.cc
  DEPENDS perch_hash perch_http perch_knowledge_files perch_wire)
perch_precompile(perch_knowledge)

add_executable(perch-source-keeper source_keeper_main.cc)
target_link_libraries(perch-source-keeper PRIVATE perch_knowledge)
target_compile_definitions(perch-source-keeper PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
perch_link_lean(perch-source-keeper)
