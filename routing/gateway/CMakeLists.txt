# What the daemon shares with the gateway.
perch_library(perch_gateway_files SOURCES gateway_files.cc DEPENDS perch_base perch_proto)

perch_library(perch_gateway_core
  SOURCES books.cc content_shield.cc delivery.cc exactness.cc exchange.cc front_door.cc
          head_shield.cc lease.cc meter.cc outer_side.cc prefix_watch.cc providers.cc proxy_route.cc
          proxy_watch.cc relay.cc reply_check.cc
          request_diff.cc retrieval_tools.cc
          secrets.cc tool_descriptions.cc tool_outcomes.cc witness.cc
  DEPENDS absl::flat_hash_set perch_agent_events perch_config perch_gateway_files perch_knowledge
          perch_filler perch_proxies)
perch_precompile(perch_gateway_core)

add_executable(perch-gateway main.cc)
target_link_libraries(perch-gateway PRIVATE perch_gateway_core perch_keeper_protocol)
target_compile_definitions(perch-gateway PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
perch_link_lean(perch-gateway)
