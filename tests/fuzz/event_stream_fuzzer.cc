// Checks that any stdout gives each agent's parser well-formed events, however it is split.
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "executors/agents/event_stream.h"

namespace perch {
namespace {

// Protobuf refuses to read back a string that is not UTF-8.
template <typename Message>
std::string Encoded(const Message& message) {
  std::string bytes = message.SerializeAsString();
  PERCH_CHECK(Message().ParseFromString(bytes));
  return bytes;
}

// What each line of `bytes` says, when they come `step` at a time.
std::vector<std::string> Read(Agent agent, absl::string_view bytes, size_t step) {
  std::vector<std::string> lines;
  uint64_t offset = 0;
  const EventStream::Sink sink = [&](const ParsedLine& line, uint64_t end_offset) {
    PERCH_CHECK(end_offset > offset && end_offset <= bytes.size());
    PERCH_CHECK(end_offset == bytes.size() || bytes[end_offset - 1] == '\n');
    offset = end_offset;
    std::string said = absl::StrCat(end_offset, " ", static_cast<int>(line.turn), " ",
                                    line.conversation_id, " ", line.model, " ", line.final_message);
    for (const std::string& tool : line.denied_tools) absl::StrAppend(&said, " ", tool);
    for (const auto& [model, usage] : line.usage_by_model) absl::StrAppend(&said, " ", model);
    PERCH_CHECK(IsValidUtf8(said));
    said += Encoded(line.failure);
    for (const v1::Event& event : line.events) said += Encoded(event);
    lines.push_back(std::move(said));
  };
  EventStream stream(agent);
  for (size_t at = 0; at < bytes.size(); at += step) stream.Feed(bytes.substr(at, step), sink);
  stream.Finish(sink);
  PERCH_CHECK(offset == bytes.size());
  return lines;
}

}  // namespace
}  // namespace perch

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using perch::Agent;
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
    PERCH_CHECK(perch::Read(agent, bytes, size) == perch::Read(agent, bytes, 1 + size % 37));
  }
  return 0;
}
