// Turns an agent's stdout into events that look the same for every agent.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "perch/v1/event.pb.h"
#include "policy/agent.h"

namespace perch {

// A longer line is stored like any other, but gives only an error event that says so.
inline constexpr size_t kMaxEventLineBytes = 64 << 20;
// The limit on each text field of an event.
inline constexpr size_t kMaxEventTextBytes = 64 << 10;
inline constexpr size_t kMaxFinalMessageBytes = 1 << 20;

// What one line says. It depends on that line alone, so a reader can start at any line.
struct ParsedLine {
  enum class Turn {
    kUnchanged,
    // The agent is working, so an earlier ending no longer counts.
    kOpen,
    kCompleted,
    kFailed,
  };

  std::vector<v1::Event> events;
  Turn turn = Turn::kUnchanged;
  // With kFailed.
  v1::AgentError failure;
  // Each of these is empty if the line does not tell.
  std::string conversation_id;
  std::string model;
  std::string final_message;
  std::vector<std::string> denied_tools;
  // The usage event's figures by model, where the agent tells them apart.
  std::map<std::string, v1::Usage> usage_by_model;
  // Whose line it is, if it is JSON.
  std::optional<Agent> agent;
  // The provider has answered a request, or a tool has run, so earlier faults are over.
  bool progressed = false;
  // The provider's reply broke off, and the agent asks again without a pause or a limit.
  bool reply_cut_short = false;
  // With kFailed: the agent was told to stop, which is no fault of its own or the provider's.
  bool interrupted = false;
};

// Splits a stream into lines and parses them. Lines that are not JSON, unknown event types and
// invalid UTF-8 are no error. Memory follows the longest recent line, and is given back after it.
class EventStream {
 public:
  // Gets every line, with the offset just past it.
  using Sink = std::function<void(ParsedLine line, uint64_t end_offset)>;

  // `offset` is the position in stdout, at the start of a line, where feeding begins.
  explicit EventStream(Agent agent, uint64_t offset = 0);
  ~EventStream();

  void Feed(absl::string_view bytes, const Sink& sink);
  // Parses a last line that has no line feed.
  void Finish(const Sink& sink);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace perch
