# The fakes share no code with perch, so a bug in perch cannot hide behind the same bug here.

perch_library(perch_fakes_json
  SOURCES json.cc
  DEPENDS nlohmann_json::nlohmann_json absl::status absl::statusor absl::strings)

add_executable(perch-fake-agent
  agent/claude_stream.cc
  agent/codex_stream.cc
  agent/conversation.cc
  agent/invocation.cc
  agent/main.cc
  agent/opencode_stream.cc
  agent/player.cc
  agent/process.cc
  agent/script.cc)
target_link_libraries(perch-fake-agent PRIVATE perch_fakes_json absl::str_format absl::time)

add_executable(perch-fake-provider
  provider/main.cc
  provider/messages_api.cc
  provider/provider.cc
  provider/responses_api.cc
  provider/script.cc
  provider/server.cc)
target_link_libraries(perch-fake-provider
  PRIVATE perch_fakes_json absl::time Boost::headers Threads::Threads)

install(TARGETS perch-fake-agent perch-fake-provider)
