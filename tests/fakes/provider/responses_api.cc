// OpenAI Responses.

#include <ctime>

#include "tests/fakes/provider/apis.h"

namespace perch::fakes {
namespace {

struct Item {
  Json whole;
  // The field of `whole` that is streamed, and its value before the delta.
  const char* field;
  Json empty;
  const char* delta_type;
  std::string delta;
};

Item MessageItem(const std::string& text, const std::string& serial) {
  const Json part = {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}};
  return {{{"type", "message"},
           {"id", "msg_" + serial},
           {"role", "assistant"},
           {"status", "completed"},
           {"content", Json::array({part})}},
          "content",
          Json::array(),
          "response.output_text.delta",
          text};
}

Item CallItem(const ToolCall& call, const std::string& serial) {
  // A custom tool takes free text where a function takes JSON.
  const bool custom = call.input.is_string();
  const char* field = custom ? "input" : "arguments";
  const std::string input = custom ? call.input.get<std::string>() : Dump(call.input);
  Json whole = {{"type", custom ? "custom_tool_call" : "function_call"},
                {"id", "fc_" + serial},
                {"call_id", "call_" + serial},
                {"name", call.name},
                {"status", "completed"},
                {field, input}};
  if (!call.name_space.empty()) whole["namespace"] = call.name_space;
  return {
      whole, field, "",
      custom ? "response.custom_tool_call_input.delta" : "response.function_call_arguments.delta",
      input};
}

Json ApiUsage(const Usage& usage) {
  return {{"input_tokens", usage.InputWithCache()},
          {"input_tokens_details",
           {{"cached_tokens", usage.cache_read}, {"cache_write_tokens", usage.cache_write}}},
          {"output_tokens", usage.output},
          {"output_tokens_details", {{"reasoning_tokens", usage.output / 4}}},
          {"total_tokens", usage.InputWithCache() + usage.output}};
}

}  // namespace

Rendering RenderResponses(const Reply& reply, const Json& model, const std::string& serial) {
  std::vector<Item> items;
  if (reply.text) items.push_back(MessageItem(*reply.text, serial));
  if (reply.tool) items.push_back(CallItem(*reply.tool, serial));
  const Json opening = {{"id", "resp_" + serial},           {"object", "response"},
                        {"created_at", std::time(nullptr)}, {"model", model},
                        {"status", "in_progress"},          {"output", Json::array()}};
  const std::string stop = reply.stop_reason.value_or("end_turn");
  const bool complete = stop == "end_turn" || stop == "tool_use";

  Rendering out;
  out.whole = opening;
  out.whole["status"] = complete ? "completed" : "incomplete";
  out.whole["usage"] = ApiUsage(reply.usage);
  if (!complete) {
    out.whole["incomplete_details"]["reason"] = stop == "max_tokens" ? "max_output_tokens" : stop;
  }
  for (const Item& item : items) out.whole["output"].push_back(item.whole);

  out.events.push_back({{"type", "response.created"}, {"response", opening}});
  for (size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    Json added = item.whole;
    added["status"] = "in_progress";
    added[item.field] = item.empty;
    out.events.push_back(
        {{"type", "response.output_item.added"}, {"output_index", index}, {"item", added}});
    out.events.push_back({{"type", item.delta_type},
                          {"output_index", index},
                          {"content_index", 0},
                          {"item_id", added["id"]},
                          {"delta", item.delta}});
    if (reply.cut != Cut::kNone) return out;
    out.events.push_back(
        {{"type", "response.output_item.done"}, {"output_index", index}, {"item", item.whole}});
  }
  out.events.push_back(
      {{"type", complete ? "response.completed" : "response.incomplete"}, {"response", out.whole}});
  return out;
}

}  // namespace perch::fakes
