#include "executors/agents/event_stream.h"

#include <malloc.h>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "executors/agents/parsers.h"

namespace perch {
namespace {

// After a longer line, freed memory goes back to the system.
constexpr size_t kLongLineBytes = 128 << 10;

ParsedLine ParseLine(Agent agent, absl::string_view text) {
  ParsedLine line;
  const JsonLine json(text);
  if (!json.root().IsSet()) return line;
  line.agent = agent;
  LineBuilder builder(line);
  switch (agent) {
    case Agent::kClaude:
      ParseClaudeEvent(json.root(), builder);
      break;
    case Agent::kCodex:
      ParseCodexEvent(json.root(), builder);
      break;
    case Agent::kOpenCode:
      ParseOpenCodeEvent(json.root(), builder);
      break;
  }
  return line;
}

ParsedLine OverlongLine() {
  ParsedLine line;
  LineBuilder(line).AddError(v1::EXIT_REASON_INCOMPLETE_STREAM,
                             absl::StrCat("a line of more than ", FormatSize(kMaxEventLineBytes),
                                          " is stored in stdout but was not parsed"));
  return line;
}

}  // namespace

struct EventStream::State {
  void Append(absl::string_view bytes) {
    offset += bytes.size();
    line_bytes += bytes.size();
    if (line_bytes <= kMaxEventLineBytes) {
      text.append(bytes.data(), bytes.size());
    } else {
      std::string().swap(text);
    }
  }

  void EndLine(const Sink& sink) {
    sink(line_bytes > kMaxEventLineBytes ? OverlongLine() : ParseLine(agent, text), offset);
    text.clear();
    if (std::exchange(line_bytes, 0) > kLongLineBytes) {
      text.shrink_to_fit();
      malloc_trim(0);
    }
  }

  Agent agent;
  // Of the next byte.
  uint64_t offset;
  // The current line so far, whose text is dropped once it is too long.
  uint64_t line_bytes = 0;
  std::string text;
};

EventStream::EventStream(Agent agent, uint64_t offset)
    : state_(new State{.agent = agent, .offset = offset}) {}

EventStream::~EventStream() = default;

void EventStream::Feed(absl::string_view bytes, const Sink& sink) {
  for (size_t end = bytes.find('\n'); end != absl::string_view::npos; end = bytes.find('\n')) {
    state_->Append(bytes.substr(0, end));
    ++state_->offset;
    state_->EndLine(sink);
    bytes.remove_prefix(end + 1);
  }
  state_->Append(bytes);
}

void EventStream::Finish(const Sink& sink) {
  if (state_->line_bytes > 0) state_->EndLine(sink);
}

}  // namespace perch
