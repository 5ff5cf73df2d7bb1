// Anthropic Messages.

#include "tests/fakes/provider/apis.h"

namespace perch::fakes {
namespace {

struct Block {
  Json whole;
  Json empty;
  Json delta;
};

std::vector<Block> Blocks(const Reply& reply, const std::string& serial) {
  std::vector<Block> blocks;
  if (reply.text) {
    blocks.push_back({{{"type", "text"}, {"text", *reply.text}},
                      {{"type", "text"}, {"text", ""}},
                      {{"type", "text_delta"}, {"text", *reply.text}}});
  }
  if (reply.tool) {
    const auto call = [&](const Json& input) -> Json {
      return {{"type", "tool_use"},
              {"id", "toolu_" + serial},
              {"name", reply.tool->name},
              {"input", input}};
    };
    blocks.push_back({call(reply.tool->input),
                      call(Json::object()),
                      {{"type", "input_json_delta"}, {"partial_json", Dump(reply.tool->input)}}});
  }
  return blocks;
}

}  // namespace

Rendering RenderMessages(const Reply& reply, const Json& model, const std::string& serial) {
  const std::vector<Block> blocks = Blocks(reply, serial);
  const std::string stop_reason = reply.stop_reason.value_or(reply.tool ? "tool_use" : "end_turn");
  const Json opening = {{"id", "msg_" + serial},
                        {"type", "message"},
                        {"role", "assistant"},
                        {"model", model},
                        {"content", Json::array()},
                        {"stop_reason", nullptr},
                        {"stop_sequence", nullptr},
                        {"usage",
                         {{"input_tokens", reply.usage.input},
                          {"cache_read_input_tokens", reply.usage.cache_read},
                          {"cache_creation_input_tokens", reply.usage.cache_write},
                          {"output_tokens", 0}}}};

  Rendering out;
  out.whole = opening;
  out.whole["stop_reason"] = stop_reason;
  out.whole["usage"]["output_tokens"] = reply.usage.output;
  for (const Block& block : blocks) out.whole["content"].push_back(block.whole);

  out.events.push_back({{"type", "message_start"}, {"message", opening}});
  for (size_t index = 0; index < blocks.size(); ++index) {
    out.events.push_back({{"type", "content_block_start"},
                          {"index", index},
                          {"content_block", blocks[index].empty}});
    out.events.push_back(
        {{"type", "content_block_delta"}, {"index", index}, {"delta", blocks[index].delta}});
    if (reply.cut != Cut::kNone) return out;
    out.events.push_back({{"type", "content_block_stop"}, {"index", index}});
  }
  out.events.push_back({{"type", "message_delta"},
                        {"delta", {{"stop_reason", stop_reason}, {"stop_sequence", nullptr}}},
                        {"usage", {{"output_tokens", reply.usage.output}}}});
  out.events.push_back({{"type", "message_stop"}});
  return out;
}

}  // namespace perch::fakes
