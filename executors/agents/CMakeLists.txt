# The keeper links this one, so it stays small.
perch_library(perch_agent_events
  SOURCES claude_events.cc codex_events.cc event_stream.cc json_line.cc line_builder.cc
          opencode_events.cc outcome.cc transcript.cc
  DEPENDS perch_base perch_policy perch_proto Boost::headers)
set_source_files_properties(json_line.cc PROPERTIES
  COMPILE_OPTIONS -O2 COMPILE_DEFINITIONS BOOST_CONTAINER_NO_LIB)

# Boost.JSON's code comes with perch_agent_events.
perch_library(perch_agent_launch
  SOURCES claude_invocation.cc claude_route.cc codex_invocation.cc codex_route.cc installation.cc
          invocation.cc model_route.cc opencode_invocation.cc opencode_route.cc proxy_signs.cc
          recipes.cc route_finding.cc settings.cc settings_syntax.cc
  DEPENDS perch_agent_events perch_base perch_policy perch_proto nlohmann_json::nlohmann_json
          Threads::Threads tomlplusplus::tomlplusplus)
set_source_files_properties(settings_syntax.cc PROPERTIES
  COMPILE_DEFINITIONS BOOST_CONTAINER_NO_LIB)
