#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>

#include "tests/fakes/json.h"
#include "tests/fakes/usage.h"
#include "tests/fakes/wire/api.h"

namespace perch::fakes {

// Bills as a provider with a prompt cache does, at four bytes a token. Safe to call from any
// thread.
class PrefixCache {
 public:
  // The longest run of whole entries (tools, system text, then each turn) that an earlier request
  // began with is read from the cache. The rest is written to it, which only Messages bills apart.
  Usage Bill(const Api& api, const Json& request, const Answer& answer) {
    Usage usage{.output = Tokens(answer.text.value_or(""))};
    for (const ToolCall& call : answer.calls) usage.output += Tokens(Dump(call.input));
    uint64_t& fresh = &api == &MessagesApi() ? usage.cache_write : usage.input;
    size_t prefix = std::hash<std::string>()(Dump(At(request, "model")));
    const std::lock_guard lock(mutex_);
    const auto add = [&](Json entry) {
      if (entry.is_null()) return;
      RemoveMarkers(entry);
      const std::string text = Dump(entry);
      prefix = std::hash<std::string>()(std::to_string(prefix) + text);
      (prefixes_.insert(prefix).second ? fresh : usage.cache_read) += Tokens(text);
    };
    for (const char* field : {"tools", "system", "instructions"}) add(At(request, field));
    for (const Json& turn : At(request, api.TurnsField())) add(turn);
    return usage;
  }

 private:
  static uint64_t Tokens(std::string_view text) { return (text.size() + 3) / 4; }

  // An agent moves them along from one request to the next.
  static void RemoveMarkers(Json& value) {
    if (value.is_object()) value.erase("cache_control");
    if (!value.is_structured()) return;
    for (Json& part : value) RemoveMarkers(part);
  }

  std::mutex mutex_;
  std::unordered_set<size_t> prefixes_;
};

}  // namespace perch::fakes
