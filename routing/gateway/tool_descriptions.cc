#include "routing/gateway/tool_descriptions.h"

#include <algorithm>
#include <vector>

#include "policy/style/filler.h"

namespace perch {
namespace {

// Chat Completions nests a tool in `function`, and Responses groups tools in a namespace. Schemas
// are never entered.
void AddDescriptions(JsonSpan tools, std::vector<JsonSpan>& descriptions) {
  for (const JsonSpan tool : tools.children()) {
    for (const JsonSpan description : {tool["description"], tool["function"]["description"]}) {
      if (description.is_string() && !description.LooksBinary())
        descriptions.push_back(description);
    }
    AddDescriptions(tool["tools"], descriptions);
  }
}

}  // namespace

std::string WithShortDescriptions(const ModelRequest& request) {
  std::vector<JsonSpan> descriptions;
  for (const RequestBlock& block : request.blocks()) {
    if (block.kind == RequestBlock::Kind::kTools) AddDescriptions(block.content, descriptions);
  }
  std::ranges::sort(descriptions, {},
                    [](JsonSpan description) { return description.raw().data(); });
  std::string body;
  const char* copied = request.body().data();
  for (const JsonSpan description : descriptions) {
    const std::string shorter = JsonQuote(ShortenDescription(description.Text()));
    if (shorter.size() >= description.raw().size()) continue;
    body.append(copied, description.raw().data()).append(shorter);
    copied = description.raw().data() + description.raw().size();
  }
  return body.append(copied, request.body().data() + request.body().size());
}

}  // namespace perch
