#include "routing/wire/reply.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace perch {
namespace {

// Takes a part's whole content, which a stream may already have given in pieces.
void State(std::string content, ReplyPart& part) {
  const bool differs =
      part.is_call ? !SameArguments(part.content, content) : part.content != content;
  part.contradicted |= differs && (part.closed || !part.content.empty());
  part.content = std::move(content);
  part.closed = true;
}

void Name(JsonSpan id, JsonSpan tool, ReplyPart& part) {
  for (const auto& [stated, known] : {std::pair(id, &part.call_id), std::pair(tool, &part.tool)}) {
    if (stated.word().empty()) continue;
    part.contradicted |= !known->empty() && *known != stated.Text();
    *known = stated.Text();
  }
}

std::string TextOrJson(JsonSpan value) {
  return value.is_string() || !value ? value.Text() : std::string(value.raw());
}

}  // namespace

bool SameArguments(const std::string& a, const std::string& b) {
  if (a == b) return true;
  // A stream gives no bytes for a call without arguments.
  const JsonDocument first(a.empty() ? "{}" : a);
  const JsonDocument second(b.empty() ? "{}" : b);
  return first.root() && second.root() && first.root().Fingerprint() == second.root().Fingerprint();
}

void ReplyReader::Feed(absl::string_view bytes) {
  if (const absl::string_view start = absl::StripLeadingAsciiWhitespace(bytes);
      !start.empty() && !std::exchange(has_begun_, true)) {
    streamed_ = start[0] != '{';
  }
  if (!streamed_) return absl::StrAppend(&body_, bytes);
  events_.Feed(bytes, [this](std::string data) { Read(std::move(data)); });
}

void ReplyReader::Finish() {
  events_.Finish([this](std::string data) { Read(std::move(data)); });
  if (!streamed_) Read(std::exchange(body_, ""));
  for (ReplyPart& part : reply_.parts) part.closed |= reply_.ended;
}

void ReplyReader::Read(std::string json) {
  if (absl::StripAsciiWhitespace(json) == "[DONE]") {
    if (api_ == ModelApi::kChatCompletions) reply_.ended = reply_.is_over = true;
    return;
  }
  const JsonDocument document(std::move(json));
  const JsonSpan event = document.root();
  if (!event) return;
  if (event["error"] || event["type"].word() == "error") reply_.ended = reply_.is_error = true;
  switch (api_) {
    case ModelApi::kMessages:
      return ReadMessages(event);
    case ModelApi::kResponses:
      return ReadResponses(event);
    case ModelApi::kChatCompletions:
      return ReadChat(event);
  }
}

ReplyPart& ReplyReader::PartAt(uint64_t index, uint64_t subindex, bool is_call) {
  const auto [place, added] = places_.try_emplace({index, subindex, is_call}, reply_.parts.size());
  if (added) reply_.parts.push_back({.is_call = is_call});
  return reply_.parts[place->second];
}

void ReplyReader::ReadMessages(JsonSpan event) {
  const absl::string_view type = event["type"].word();
  const uint64_t index = event["index"].Count();
  if (!streamed_ || type == "message_start") {
    const JsonSpan message = streamed_ ? event["message"] : event;
    reply_.model = message["model"].Text();
    ReadMessagesUsage(message["usage"]);
    uint64_t place = 0;
    for (const JsonSpan block : message["content"].children()) {
      ReadMessagesBlock(place++, block, /*whole=*/true);
    }
    reply_.ended |= !streamed_;
    reply_.stop_reason = message["stop_reason"].Text();
    reply_.tokens_are_final = !streamed_ && message["usage"];
  } else if (type == "content_block_start") {
    ReadMessagesBlock(index, event["content_block"], /*whole=*/false);
  } else if (type == "content_block_delta") {
    const JsonSpan delta = event["delta"];
    if (delta["text"]) PartAt(index, 0, false).content += delta["text"].Text();
    if (delta["partial_json"]) PartAt(index, 0, true).content += delta["partial_json"].Text();
  } else if (type == "content_block_stop") {
    for (const bool is_call : {false, true}) {
      if (places_.contains({index, 0, is_call})) PartAt(index, 0, is_call).closed = true;
    }
  } else if (type == "message_delta") {
    ReadMessagesUsage(event["usage"]);
    reply_.stop_reason = event["delta"]["stop_reason"].Text();
    reply_.tokens_are_final |= static_cast<bool>(event["usage"]);
  } else if (type == "message_stop") {
    reply_.ended = reply_.is_over = true;
  }
}

void ReplyReader::ReadMessagesBlock(uint64_t index, JsonSpan block, bool whole) {
  const bool is_call = absl::EndsWith(block["type"].word(), "tool_use");
  if (!is_call && block["type"].word() != "text") return;
  ReplyPart& part = PartAt(index, 0, is_call);
  Name(block["id"], block["name"], part);
  // A streamed call starts with an empty object, which its pieces replace.
  const JsonSpan input = block["input"];
  const bool has_arguments = input.children().begin() != input.children().end();
  part.content += is_call ? std::string(has_arguments ? input.raw() : "") : block["text"].Text();
  part.closed = whole;
}

void ReplyReader::ReadMessagesUsage(JsonSpan usage) {
  TokenCounts& tokens = reply_.tokens;
  for (const auto& [name, count] :
       {std::pair("input_tokens", &tokens.input), std::pair("output_tokens", &tokens.output),
        std::pair("cache_read_input_tokens", &tokens.cache_read),
        std::pair("cache_creation_input_tokens", &tokens.cache_write)}) {
    // Each report is a running total, and a later one may leave a bucket out or at zero.
    *count = std::max(*count, usage[name].Count());
  }
}

void ReplyReader::ReadResponses(JsonSpan event) {
  const absl::string_view type = event["type"].word();
  // Not every provider numbers its events, or lists every item at the end.
  const auto index_of = [this](JsonSpan id, uint64_t place) {
    const std::string name = id ? id.Text() : absl::StrCat("#", place);
    return item_indexes_.try_emplace(name, item_indexes_.size()).first->second;
  };
  const auto own_index = [&](JsonSpan id) {
    const uint64_t index = index_of(id, event["output_index"].Count());
    item_indexes_[absl::StrCat("#", event["output_index"].Count())] = index;
    return index;
  };
  if (type == "response.output_item.added" || type == "response.output_item.done") {
    const JsonSpan item = event["item"];
    has_closed_item_ |= absl::EndsWith(type, "done");
    ReadResponsesItem(own_index(item["id"]), item, absl::EndsWith(type, "done"));
  } else if (type == "response.output_text.delta" || type == "response.refusal.delta") {
    PartAt(own_index(event["item_id"]), event["content_index"].Count(), false).content +=
        event["delta"].Text();
  } else if (type == "response.function_call_arguments.delta" ||
             type == "response.custom_tool_call_input.delta") {
    PartAt(own_index(event["item_id"]), 0, true).content += event["delta"].Text();
  } else if (type == "response.output_text.done" && event["text"]) {
    State(event["text"].Text(),
          PartAt(own_index(event["item_id"]), event["content_index"].Count(), false));
  } else if (type == "response.function_call_arguments.done" && event["arguments"]) {
    State(event["arguments"].Text(), PartAt(own_index(event["item_id"]), 0, true));
  } else if (!streamed_ || type == "response.completed" || type == "response.incomplete" ||
             type == "response.failed") {
    const JsonSpan response = streamed_ ? event["response"] : event;
    uint64_t place = 0;
    for (const JsonSpan item : response["output"].children()) {
      ReadResponsesItem(index_of(item["id"], place++), item, /*whole=*/true);
    }
    reply_.model = response["model"].Text();
    ReadOpenAiUsage(response["usage"], "input_tokens", "output_tokens");
    reply_.ended = reply_.is_over = true;
    reply_.lacks_items = streamed_ && !has_closed_item_ && !reply_.parts.empty();
    reply_.is_error |= type == "response.failed";
  }
}

void ReplyReader::ReadResponsesItem(uint64_t index, JsonSpan item, bool whole) {
  if (absl::EndsWith(item["type"].word(), "_call")) {
    ReplyPart& call = PartAt(index, 0, true);
    Name(item["call_id"], item["name"], call);
    if (!whole) return;
    std::string arguments;
    for (const char* field : {"arguments", "input", "action", "operation"}) {
      arguments += TextOrJson(item[field]);
    }
    State(std::move(arguments), call);
  } else if (whole && item["type"].word() == "message") {
    uint64_t place = 0;
    for (const JsonSpan part : item["content"].children()) {
      State(part["text"].Text() + part["refusal"].Text(), PartAt(index, place++, false));
    }
    // A text that was streamed and is now missing has been emptied.
    if (places_.contains({index, place, false})) State("", PartAt(index, place, false));
  }
}

void ReplyReader::ReadChat(JsonSpan event) {
  if (event["model"]) reply_.model = event["model"].Text();
  ReadOpenAiUsage(event["usage"], "prompt_tokens", "completion_tokens");
  reply_.ended |= !streamed_;
  for (const JsonSpan choice : event["choices"].children()) {
    const uint64_t index = choice["index"].Count();
    const JsonSpan message = choice[streamed_ ? "delta" : "message"];
    const std::string text = TextOrJson(message["content"]) + message["refusal"].Text();
    if (!text.empty()) PartAt(index, 0, false).content += text;
    uint64_t place = 0;
    for (const JsonSpan call : message["tool_calls"].children()) {
      ReplyPart& part = PartAt(index, call["index"] ? call["index"].Count() : place, true);
      const JsonSpan tool = call["function"] ? call["function"] : call["custom"];
      Name(call["id"], tool["name"], part);
      part.content += TextOrJson(tool["arguments"]) + tool["input"].Text();
      ++place;
    }
    if (choice["finish_reason"].word().empty()) continue;
    reply_.stop_reason = choice["finish_reason"].Text();
    reply_.ended = true;
  }
}

void ReplyReader::ReadOpenAiUsage(JsonSpan usage, absl::string_view input,
                                  absl::string_view output) {
  if (!usage[input]) return;
  // Input includes both of the cache's buckets, and output includes reasoning.
  const JsonSpan details = usage[absl::StrCat(input, "_details")];
  const uint64_t total = usage[input].Count();
  TokenCounts& tokens = reply_.tokens;
  tokens.cache_read = std::min(total, details["cached_tokens"].Count());
  tokens.cache_write = std::min(total - tokens.cache_read, details["cache_write_tokens"].Count());
  tokens.input = total - tokens.cache_read - tokens.cache_write;
  tokens.output = usage[output].Count();
  reply_.tokens_are_final = true;
}

}  // namespace perch
