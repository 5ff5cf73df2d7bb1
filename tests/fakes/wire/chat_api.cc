// OpenAI Chat Completions, with one choice.

#include <ctime>
#include <map>

#include "tests/fakes/wire/api.h"

namespace perch::fakes {
namespace {

Json FirstChoice(const Json& body) {
  return At(body, "choices").empty() ? Json() : At(body, "choices").front();
}

std::string FinishReason(const Answer& answer) {
  const std::string stop =
      answer.stop_reason.value_or(answer.calls.empty() ? "end_turn" : "tool_use");
  if (stop == "end_turn") return "stop";
  if (stop == "tool_use") return "tool_calls";
  return stop == "max_tokens" ? "length" : stop;
}

Json Choices(const char* field, const Json& message, const Json& finish_reason) {
  const Json choice = {{"index", 0}, {field, message}, {"finish_reason", finish_reason}};
  return Json::array({choice});
}

void MergeDelta(const Json& delta, Json& message) {
  if (const std::string text = Text(At(delta, "content")); !text.empty()) {
    message["content"] = Text(message["content"]) + text;
  }
  for (const Json& piece : At(delta, "tool_calls")) {
    Json& call = message["tool_calls"][Count(At(piece, "index"))];
    const std::string arguments =
        Text(At(call, "function", "arguments")) + Text(At(piece, "function", "arguments"));
    if (call.is_null()) call = piece;
    call.erase("index");
    call["function"]["arguments"] = arguments;
  }
}

class Chat final : public Api {
 public:
  Json Render(const Answer& answer, const Json& model, const std::string& serial) const override {
    Json message = {{"role", "assistant"}, {"content", answer.text ? Json(*answer.text) : Json()}};
    for (const ToolCall& call : answer.calls) {
      message["tool_calls"].push_back(
          {{"id", call.id.empty() ? "call_" + serial : call.id},
           {"type", "function"},
           {"function", {{"name", call.name}, {"arguments", Dump(call.input)}}}});
    }
    return {{"id", "chatcmpl-" + serial},
            {"object", "chat.completion"},
            {"created", std::time(nullptr)},
            {"model", model},
            {"choices", Choices("message", message, FinishReason(answer))},
            {"usage", OpenAiUsage(answer.usage, "prompt", "completion")}};
  }

  Answer Read(const Json& whole) const override {
    const Json message = At(FirstChoice(whole), "message");
    Answer answer{.usage = ReadOpenAiUsage(At(whole, "usage"), "prompt", "completion")};
    if (At(message, "content").is_string()) answer.text = Text(At(message, "content"));
    for (const Json& call : At(message, "tool_calls")) {
      answer.calls.push_back({.name = Text(At(call, "function", "name")),
                              .input = ParseArguments(Text(At(call, "function", "arguments"))),
                              .id = Text(At(call, "id"))});
    }
    return answer;
  }

  EventStream ToEvents(const Json& whole, Spacing spacing) const override {
    const auto chunk = [&whole](const Json& delta, const Json& finish_reason = nullptr) -> Json {
      return {{"id", At(whole, "id")},
              {"object", "chat.completion.chunk"},
              {"created", At(whole, "created")},
              {"model", At(whole, "model")},
              {"choices", Choices("delta", delta, finish_reason)}};
    };
    const auto call_chunk = [&chunk](const Json& piece) {
      return chunk({{"tool_calls", Json::array({piece})}});
    };
    const Answer answer = Read(whole);
    EventStream stream;
    stream.Add(chunk({{"role", "assistant"}, {"content", ""}}));
    if (answer.text) stream.AddDelta(chunk({{"content", *answer.text}}));
    for (size_t index = 0; index < answer.calls.size(); ++index) {
      const ToolCall& call = answer.calls[index];
      stream.Add(call_chunk({{"index", index},
                             {"id", call.id},
                             {"type", "function"},
                             {"function", {{"name", call.name}, {"arguments", ""}}}}));
      stream.AddDelta(call_chunk(
          {{"index", index}, {"function", {{"arguments", ArgumentsText(call.input, spacing)}}}}));
    }
    Json last = chunk(Json::object(), At(FirstChoice(whole), "finish_reason"));
    stream.Add(last);
    if (whole.contains("usage")) {
      last["choices"] = Json::array();
      last["usage"] = At(whole, "usage");
      stream.Add(last);
    }
    stream.events.emplace_back("data: [DONE]\n\n");
    return stream;
  }

  Json FromEvents(std::string_view stream) const override {
    Json whole;
    Json message = {{"role", "assistant"}, {"content", nullptr}};
    Json finish_reason;
    for (const Json& event : EventData(stream)) {
      if (event == "[DONE]") {
        whole["object"] = "chat.completion";
        whole["choices"] = Choices("message", message, finish_reason);
        return whole;
      }
      if (!event.is_object()) continue;
      whole.merge_patch(event);
      const Json choice = FirstChoice(event);
      MergeDelta(At(choice, "delta"), message);
      if (At(choice, "finish_reason").is_string()) finish_reason = At(choice, "finish_reason");
    }
    return nullptr;
  }

  const char* TurnsField() const override { return "messages"; }

  Json Tool(const std::string& name, const Json& schema) const override {
    return {{"type", "function"}, {"function", {{"name", name}, {"parameters", schema}}}};
  }

  Json UserTurn(const std::string& text) const override {
    return {{"role", "user"}, {"content", text}};
  }

  void AddRound(const Json& whole, const std::vector<ToolResult>& results,
                Json& turns) const override {
    turns.push_back(At(FirstChoice(whole), "message"));
    for (const ToolResult& result : results) {
      turns.push_back(
          {{"role", "tool"}, {"tool_call_id", result.call.id}, {"content", result.content}});
    }
  }

  std::vector<ResultPlace> FindResults(Json& turns) const override {
    std::vector<ResultPlace> places;
    std::map<std::string, std::string> tools;
    for (size_t index = 0; index < turns.size(); ++index) {
      Json& turn = turns[index];
      for (const Json& call : At(turn, "tool_calls")) {
        tools[Text(At(call, "id"))] = Text(At(call, "function", "name"));
      }
      if (At(turn, "role") != "tool") continue;
      places.push_back(
          {&turns, index, tools[Text(At(turn, "tool_call_id"))], TextsOf(turn, "content")});
    }
    return places;
  }
};

}  // namespace

const Api& ChatApi() {
  static const Chat kApi;
  return kApi;
}

}  // namespace perch::fakes
