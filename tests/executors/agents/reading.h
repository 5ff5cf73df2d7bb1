#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "executors/agents/transcript.h"

namespace perch {

// Everything that perch makes of a stream.
struct Reading {
  std::vector<v1::Event> events;
  Transcript transcript;
};

// Line feeds inside one of `lines` are dropped, so that a test can wrap long JSON.
inline Reading Read(Agent agent, std::vector<std::string> lines) {
  Reading reading;
  EventStream stream(agent);
  for (std::string& text : lines) {
    std::erase(text, '\n');
    stream.Feed(text + "\n", [&reading](const ParsedLine& line, uint64_t) {
      reading.events.insert(reading.events.end(), line.events.begin(), line.events.end());
      reading.transcript.Add(line);
    });
  }
  return reading;
}

// Input, cache read, cache write and output.
inline std::array<uint64_t, 4> Buckets(const v1::Usage& usage) {
  return {usage.input_tokens(), usage.cache_read_tokens(), usage.cache_write_tokens(),
          usage.output_tokens()};
}

// `text` is already escaped.
inline std::string CodexMessage(const std::string& text) {
  return R"({"type":"item.completed","item":{"type":"agent_message","text":")" + text + "\"}}";
}

inline std::string ClaudeRetry(int status) {
  return absl::StrCat(R"({"type":"system","subtype":"api_retry","error_status":)", status, "}");
}

inline std::string OpenCodeFinish(const std::string& reason) {
  return R"({"type":"step_finish","part":{"reason":")" + reason + "\"}}";
}

}  // namespace perch
