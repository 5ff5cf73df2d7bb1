// The three model APIs, as far as the fakes speak them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fakes/json.h"
#include "tests/fakes/usage.h"

namespace perch::fakes {

struct ToolCall {
  std::string name;
  // In Responses, a string makes a custom tool call.
  Json input;
  // Only Responses has namespaces.
  std::string name_space;
  // Render() invents one if it is empty.
  std::string id;
};

// What a model says in one reply.
struct Answer {
  std::optional<std::string> text;
  std::vector<ToolCall> calls;
  // In the terms of Messages. Only Render() uses it.
  std::optional<std::string> stop_reason;
  Usage usage;
};

struct ToolResult {
  ToolCall call;
  // A string, or a list of the API's text parts.
  Json content;
  bool failed = false;
};

// A tool result inside a request, valid until the request's lists change.
struct ResultPlace {
  // `(*list)[index]` is the block, item or message that holds it.
  Json* list;
  size_t index;
  std::string tool;
  std::vector<Json*> texts;
  // Only Messages marks a failure.
  bool failed = false;
};

struct EventStream {
  // Each is one whole server-sent event.
  std::vector<std::string> events;
  size_t through_first_delta = 0;

  // The event is named by its "type", if it has one.
  void Add(const Json& data);
  void AddDelta(const Json& data);
};

// How the JSON text of a tool's arguments is laid out.
enum class Spacing : uint8_t { kCompact, kIndented };

// A "whole" reply is the body that answers a request that does not stream. The methods may throw
// what nlohmann::json throws if a body has the wrong shape.
class Api {
 public:
  virtual ~Api() = default;

  // `serial` makes the ids unique.
  virtual Json Render(const Answer& answer, const Json& model, const std::string& serial) const = 0;
  virtual Answer Read(const Json& whole) const = 0;
  virtual EventStream ToEvents(const Json& whole, Spacing spacing) const = 0;
  // The whole reply, or null if the stream lacks its final event.
  virtual Json FromEvents(std::string_view stream) const = 0;

  // The request's field that lists the turns.
  virtual const char* TurnsField() const = 0;
  // An entry for the request's "tools".
  virtual Json Tool(const std::string& name, const Json& schema) const = 0;
  virtual Json UserTurn(const std::string& text) const = 0;
  // Adds a reply, and the results of its calls, to a list of turns.
  virtual void AddRound(const Json& whole, const std::vector<ToolResult>& results,
                        Json& turns) const = 0;
  // Oldest first.
  virtual std::vector<ResultPlace> FindResults(Json& turns) const = 0;
};

const Api& MessagesApi();
const Api& ResponsesApi();
const Api& ChatApi();

// Null if `path`, under any prefix, is no model request.
const Api* ApiOfPath(std::string_view path);

// The data of each server-sent event. Data that is not JSON becomes a string.
std::vector<Json> EventData(std::string_view stream);

// The strings of a content, which is a string or a list of parts.
std::vector<Json*> TextsOf(Json& holder, const char* field);

std::string ArgumentsText(const Json& input, Spacing spacing);
// Text that is not JSON becomes a string.
Json ParseArguments(const std::string& text);

// Zero if `value` is no count.
uint64_t Count(const Json& value);

// OpenAI's usage, whose fields are named after `input` and `output`.
Json OpenAiUsage(const Usage& usage, const std::string& input, const std::string& output);
Usage ReadOpenAiUsage(const Json& usage, const std::string& input, const std::string& output);

}  // namespace perch::fakes
