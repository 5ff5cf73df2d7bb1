// What a model answered, whichever API and framing carried it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "routing/wire/event_splitter.h"
#include "routing/wire/json.h"
#include "routing/wire/model_api.h"

namespace perch {

// A text or a tool call. Reasoning is neither.
struct ReplyPart {
  bool is_call = false;
  std::string call_id;
  std::string tool;
  // The text, or the call's arguments.
  std::string content;
  // A client may act on it from here on.
  bool closed = false;
  // The stream has stated it twice, and differently.
  bool contradicted = false;
};

// In the four disjoint buckets.
struct TokenCounts {
  uint64_t input = 0;
  uint64_t cache_read = 0;
  uint64_t cache_write = 0;
  uint64_t output = 0;
};

struct ModelReply {
  // In the order of their first bytes.
  std::vector<ReplyPart> parts;
  std::string model;
  // The latest that were reported, and whether they are the provider's last word.
  TokenCounts tokens;
  bool tokens_are_final = false;
  // Why the model stopped, where the API says.
  std::string stop_reason;
  // A stream of Responses has parts, and has closed none of its items, which is what Codex reads.
  bool lacks_items = false;
  // It has come to the end of its content, or to an error.
  bool ended = false;
  // Nothing can follow, not even usage.
  bool is_over = false;
  bool is_error = false;
};

// Whether two calls' arguments mean the same.
bool SameArguments(const std::string& a, const std::string& b);

// Reads a response's decoded body as it arrives. What it does not know, it skips.
class ReplyReader {
 public:
  // A body is one JSON object if it starts like one, and otherwise server-sent events. `streamed`
  // is what to take it for until then.
  ReplyReader(ModelApi api, bool streamed) : api_(api), streamed_(streamed) {}

  bool streamed() const { return streamed_; }

  void Feed(absl::string_view bytes);
  // After the whole body.
  void Finish();

  const ModelReply& reply() const { return reply_; }
  // How many of the bytes that were fed belong to an event, or a body, that has not been read yet.
  size_t pending_bytes() const { return streamed_ ? events_.pending_bytes() : body_.size(); }

 private:
  void Read(std::string json);
  void ReadMessages(JsonSpan event);
  void ReadResponses(JsonSpan event);
  void ReadChat(JsonSpan event);
  void ReadMessagesBlock(uint64_t index, JsonSpan block, bool whole);
  void ReadMessagesUsage(JsonSpan usage);
  void ReadResponsesItem(uint64_t index, JsonSpan item, bool whole);
  void ReadOpenAiUsage(JsonSpan usage, absl::string_view input, absl::string_view output);

  // The part that the API numbers so, which is added if it is new.
  ReplyPart& PartAt(uint64_t index, uint64_t subindex, bool is_call);

  const ModelApi api_;
  bool streamed_;
  bool has_begun_ = false;
  bool has_closed_item_ = false;
  ModelReply reply_;
  std::map<std::tuple<uint64_t, uint64_t, bool>, size_t> places_;
  // The Responses API's own numbers for its items, by their ids.
  std::map<std::string, uint64_t> item_indexes_;
  EventSplitter events_;
  std::string body_;
};

}  // namespace perch
