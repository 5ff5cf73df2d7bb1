// Anthropic Messages.

#include <map>

#include "tests/fakes/wire/api.h"

namespace perch::fakes {
namespace {

class Messages final : public Api {
 public:
  Json Render(const Answer& answer, const Json& model, const std::string& serial) const override {
    Json content = Json::array();
    if (answer.text) content.push_back({{"type", "text"}, {"text", *answer.text}});
    for (const ToolCall& call : answer.calls) {
      content.push_back({{"type", "tool_use"},
                         {"id", call.id.empty() ? "toolu_" + serial : call.id},
                         {"name", call.name},
                         {"input", call.input}});
    }
    return {{"id", "msg_" + serial},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model},
            {"content", content},
            {"stop_reason",
             answer.stop_reason.value_or(answer.calls.empty() ? "end_turn" : "tool_use")},
            {"stop_sequence", nullptr},
            {"usage",
             {{"input_tokens", answer.usage.input},
              {"cache_read_input_tokens", answer.usage.cache_read},
              {"cache_creation_input_tokens", answer.usage.cache_write},
              {"output_tokens", answer.usage.output}}}};
  }

  Answer Read(const Json& whole) const override {
    const auto count = [&whole](const char* name) { return Count(At(whole, "usage", name)); };
    Answer answer{.usage = {count("input_tokens"), count("cache_read_input_tokens"),
                            count("cache_creation_input_tokens"), count("output_tokens")}};
    for (const Json& block : At(whole, "content")) {
      if (At(block, "type") == "text") {
        answer.text = answer.text.value_or("") + Text(At(block, "text"));
      } else if (At(block, "type") == "tool_use") {
        answer.calls.push_back({.name = Text(At(block, "name")),
                                .input = At(block, "input"),
                                .id = Text(At(block, "id"))});
      }
    }
    return answer;
  }

  EventStream ToEvents(const Json& whole, Spacing spacing) const override {
    Json opening = whole;
    opening["content"] = Json::array();
    opening["stop_reason"] = nullptr;
    opening["usage"]["output_tokens"] = 0;
    EventStream stream;
    stream.Add({{"type", "message_start"}, {"message", opening}});
    size_t index = 0;
    for (Json block : At(whole, "content")) {
      Json delta;
      if (At(block, "type") == "text") {
        delta = {{"type", "text_delta"}, {"text", block["text"]}};
        block["text"] = "";
      } else if (At(block, "type") == "tool_use") {
        delta = {{"type", "input_json_delta"},
                 {"partial_json", ArgumentsText(block["input"], spacing)}};
        block["input"] = Json::object();
      }
      stream.Add({{"type", "content_block_start"}, {"index", index}, {"content_block", block}});
      if (!delta.is_null()) {
        stream.AddDelta({{"type", "content_block_delta"}, {"index", index}, {"delta", delta}});
      }
      stream.Add({{"type", "content_block_stop"}, {"index", index++}});
    }
    stream.Add({{"type", "message_delta"},
                {"delta", {{"stop_reason", At(whole, "stop_reason")}, {"stop_sequence", nullptr}}},
                {"usage", {{"output_tokens", At(whole, "usage", "output_tokens")}}}});
    stream.Add({{"type", "message_stop"}});
    return stream;
  }

  Json FromEvents(std::string_view stream) const override {
    Json whole;
    Json block;
    std::string pieces;
    for (const Json& event : EventData(stream)) {
      const std::string type = Text(At(event, "type"));
      if (type == "message_start") {
        whole = At(event, "message");
      } else if (type == "content_block_start") {
        block = At(event, "content_block");
        pieces = Text(At(block, "text"));
      } else if (type == "content_block_delta") {
        pieces += Text(At(event, "delta", "text")) + Text(At(event, "delta", "partial_json"));
      } else if (type == "content_block_stop") {
        if (block.contains("text")) block["text"] = pieces;
        if (block.contains("input") && !pieces.empty()) block["input"] = ParseArguments(pieces);
        whole["content"].push_back(block);
      } else if (type == "message_delta") {
        whole["stop_reason"] = At(event, "delta", "stop_reason");
        if (At(event, "usage").is_object()) whole["usage"].update(At(event, "usage"));
      } else if (type == "message_stop") {
        return whole;
      }
    }
    return nullptr;
  }

  const char* TurnsField() const override { return "messages"; }

  Json Tool(const std::string& name, const Json& schema) const override {
    return {{"name", name}, {"input_schema", schema}};
  }

  Json UserTurn(const std::string& text) const override {
    const Json block = {{"type", "text"}, {"text", text}};
    return {{"role", "user"}, {"content", Json::array({block})}};
  }

  void AddRound(const Json& whole, const std::vector<ToolResult>& results,
                Json& turns) const override {
    turns.push_back({{"role", "assistant"}, {"content", At(whole, "content")}});
    Json blocks;
    for (const ToolResult& result : results) {
      blocks.push_back(
          {{"type", "tool_result"}, {"tool_use_id", result.call.id}, {"content", result.content}});
      if (result.failed) blocks.back()["is_error"] = true;
    }
    if (!results.empty()) turns.push_back({{"role", "user"}, {"content", blocks}});
  }

  std::vector<ResultPlace> FindResults(Json& turns) const override {
    std::vector<ResultPlace> places;
    std::map<std::string, std::string> tools;
    for (Json& turn : turns) {
      if (!At(turn, "content").is_array()) continue;
      Json& blocks = turn["content"];
      for (size_t index = 0; index < blocks.size(); ++index) {
        Json& block = blocks[index];
        if (At(block, "type") == "tool_use") tools[Text(At(block, "id"))] = Text(At(block, "name"));
        if (At(block, "type") != "tool_result") continue;
        places.push_back({&blocks, index, tools[Text(At(block, "tool_use_id"))],
                          TextsOf(block, "content"), At(block, "is_error") == true});
      }
    }
    return places;
  }
};

}  // namespace

const Api& MessagesApi() {
  static const Messages kApi;
  return kApi;
}

}  // namespace perch::fakes
