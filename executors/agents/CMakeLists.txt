# The keeper links this one, so it stays small.
perch_library(perch_agent_events
  SOURCES claude_events.cc codex_events.cc event_stream.cc json_line.cc line_builder.cc
          opencode_events.cc outcome.cc transcript.cc
  DEPENDS perch_base perch_policy perch_proto Boost::headers)
set_source_files_properties(json_line.cc PROPERTIES
  COMPILE_OPTIONS -O2 COMPILE_DEFINITIONS BOOST_CONTAINER_NO_LIB)

perch_library(perch_agent_launch
  SOURCES claude_invocation.cc codex_invocation.cc installation.cc invocation.cc
          opencode_invocation.cc recipes.cc
  DEPENDS perch_base perch_policy perch_proto nlohmann_json::nlohmann_json Threads::Threads)
