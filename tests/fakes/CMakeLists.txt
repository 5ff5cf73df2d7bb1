# The fakes share no code with perch, so a bug in perch cannot hide behind the same bug here.

perch_library(perch_fakes_json
  SOURCES json.cc
  DEPENDS nlohmann_json::nlohmann_json absl::status absl::statusor absl::strings)

perch_library(perch_fakes_wire
  SOURCES wire/api.cc wire/chat_api.cc wire/http.cc wire/messages_api.cc wire/responses_api.cc
  DEPENDS perch_fakes_json absl::time Boost::headers Threads::Threads)

add_executable(perch-fake-agent
  agent/claude_stream.cc
  agent/codex_stream.cc
  agent/conversation.cc
  agent/dialogue.cc
  agent/endpoint.cc
  agent/invocation.cc
  agent/main.cc
  agent/mcp_client.cc
  agent/opencode_stream.cc
  agent/player.cc
  agent/process.cc
  agent/script.cc)
target_link_libraries(perch-fake-agent
  PRIVATE perch_fakes_wire absl::str_format tomlplusplus::tomlplusplus)

add_executable(perch-fake-provider provider/main.cc provider/provider.cc provider/script.cc)
target_link_libraries(perch-fake-provider PRIVATE perch_fakes_wire)

add_executable(perch-fake-proxy
  proxy/caveman.cc
  proxy/caveman_mcp.cc
  proxy/faults.cc
  proxy/headroom.cc
  proxy/main.cc
  proxy/originals.cc
  proxy/relay.cc)
target_link_libraries(perch-fake-proxy PRIVATE perch_fakes_wire absl::str_format OpenSSL::Crypto)

add_executable(perch-fake-source source.cc)
target_link_libraries(perch-fake-source PRIVATE perch_fakes_json)
