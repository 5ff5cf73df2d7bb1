# The keeper links this one, so it stays small.
perch_library(perch_agent_events
  SOURCES claude_events.cc codex_events.cc event_stream.cc json_line.cc line_builder.cc
          opencode_events.cc outcome.cc transcript.cc
  DEPENDS perch_base perch_policy perch_proto simdjson::simdjson)

perch_library(perch_agent_launch
  SOURCES claude_invocation.cc codex_invocation.cc installation.cc invocation.cc
          opencode_invocation.cc recipes.cc
  DEPENDS perch_base perch_policy perch_proto nlohmann_json::nlohmann_json Threads::Threads)
