// OpenAI Responses.

#include <ctime>
#include <map>

#include "tests/fakes/wire/api.h"

namespace perch::fakes {
namespace {

Json MessageItem(const std::string& text, const std::string& serial) {
  const Json part = {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}};
  return {{"type", "message"},
          {"id", "msg_" + serial},
          {"role", "assistant"},
          {"status", "completed"},
          {"content", Json::array({part})}};
}

Json CallItem(const ToolCall& call, const std::string& serial) {
  // A custom tool takes free text where a function takes JSON.
  const bool custom = call.input.is_string();
  Json item = {{"type", custom ? "custom_tool_call" : "function_call"},
               {"id", "fc_" + serial},
               {"call_id", call.id.empty() ? "call_" + serial : call.id},
               {"name", call.name},
               {"status", "completed"},
               {custom ? "input" : "arguments", custom ? Text(call.input) : Dump(call.input)}};
  if (!call.name_space.empty()) item["namespace"] = call.name_space;
  return item;
}

std::string MessageText(const Json& item) {
  std::string text;
  for (const Json& part : At(item, "content")) text += Text(At(part, "text"));
  return text;
}

void AddItem(const Json& item, size_t index, EventStream& stream) {
  const std::string type = Text(At(item, "type"));
  Json added = item;
  added["status"] = "in_progress";
  const char* delta_type = nullptr;
  std::string delta;
  if (type == "message") {
    delta_type = "response.output_text.delta";
    delta = MessageText(item);
    added["content"] = Json::array();
  } else if (type == "function_call") {
    delta_type = "response.function_call_arguments.delta";
    delta = Text(At(item, "arguments"));
    added["arguments"] = "";
  } else if (type == "custom_tool_call") {
    delta_type = "response.custom_tool_call_input.delta";
    delta = Text(At(item, "input"));
    added["input"] = "";
  }
  stream.Add({{"type", "response.output_item.added"}, {"output_index", index}, {"item", added}});
  if (delta_type != nullptr) {
    stream.AddDelta({{"type", delta_type},
                     {"output_index", index},
                     {"content_index", 0},
                     {"item_id", At(item, "id")},
                     {"delta", delta}});
  }
  stream.Add({{"type", "response.output_item.done"}, {"output_index", index}, {"item", item}});
}

class Responses final : public Api {
 public:
  Json Render(const Answer& answer, const Json& model, const std::string& serial) const override {
    Json output = Json::array();
    if (answer.text) output.push_back(MessageItem(*answer.text, serial));
    for (const ToolCall& call : answer.calls) output.push_back(CallItem(call, serial));
    const std::string stop = answer.stop_reason.value_or("end_turn");
    const bool complete = stop == "end_turn" || stop == "tool_use";
    Json whole = {{"id", "resp_" + serial},
                  {"object", "response"},
                  {"created_at", std::time(nullptr)},
                  {"model", model},
                  {"status", complete ? "completed" : "incomplete"},
                  {"output", output},
                  {"usage", OpenAiUsage(answer.usage, "input", "output")}};
    if (!complete) {
      whole["incomplete_details"]["reason"] = stop == "max_tokens" ? "max_output_tokens" : stop;
    }
    return whole;
  }

  Answer Read(const Json& whole) const override {
    Answer answer{.usage = ReadOpenAiUsage(At(whole, "usage"), "input", "output")};
    for (const Json& item : At(whole, "output")) {
      if (At(item, "type") == "message") answer.text = answer.text.value_or("") + MessageText(item);
      if (!item.contains("call_id")) continue;
      answer.calls.push_back(
          {Text(At(item, "name")),
           item.contains("input") ? At(item, "input") : ParseArguments(Text(At(item, "arguments"))),
           Text(At(item, "namespace")), Text(At(item, "call_id"))});
    }
    return answer;
  }

  EventStream ToEvents(const Json& whole, Spacing spacing) const override {
    Json opening = whole;
    opening["status"] = "in_progress";
    opening["output"] = Json::array();
    opening.erase("usage");
    opening.erase("incomplete_details");
    EventStream stream;
    stream.Add({{"type", "response.created"}, {"response", opening}});
    Json closing = whole;
    size_t index = 0;
    for (Json& item : closing["output"]) {
      if (item.contains("arguments")) {
        item["arguments"] = ArgumentsText(ParseArguments(Text(item["arguments"])), spacing);
      }
      AddItem(item, index++, stream);
    }
    stream.Add({{"type", "response." + Text(At(whole, "status"))}, {"response", closing}});
    return stream;
  }

  Json FromEvents(std::string_view stream) const override {
    for (const Json& event : EventData(stream)) {
      const std::string type = Text(At(event, "type"));
      if (type == "response.completed" || type == "response.incomplete")
        return At(event, "response");
    }
    return nullptr;
  }

  const char* TurnsField() const override { return "input"; }

  Json Tool(const std::string& name, const Json& schema) const override {
    return {{"type", "function"}, {"name", name}, {"parameters", schema}};
  }

  Json UserTurn(const std::string& text) const override {
    const Json part = {{"type", "input_text"}, {"text", text}};
    return {{"type", "message"}, {"role", "user"}, {"content", Json::array({part})}};
  }

  void AddRound(const Json& whole, const std::vector<ToolResult>& results,
                Json& turns) const override {
    for (const Json& item : At(whole, "output")) turns.push_back(item);
    for (const ToolResult& result : results) {
      const bool custom = result.call.input.is_string();
      turns.push_back({{"type", custom ? "custom_tool_call_output" : "function_call_output"},
                       {"call_id", result.call.id},
                       {"output", result.content}});
    }
  }

  std::vector<ResultPlace> FindResults(Json& turns) const override {
    std::vector<ResultPlace> places;
    std::map<std::string, std::string> tools;
    for (size_t index = 0; index < turns.size(); ++index) {
      Json& item = turns[index];
      std::string& tool = tools[Text(At(item, "call_id"))];
      if (Text(At(item, "type")).ends_with("_call_output")) {
        places.push_back({&turns, index, tool, TextsOf(item, "output")});
      } else {
        tool = Text(At(item, "name"));
      }
    }
    return places;
  }
};

}  // namespace

const Api& ResponsesApi() {
  static const Responses kApi;
  return kApi;
}

}  // namespace perch::fakes
