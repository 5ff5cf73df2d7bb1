#pragma once

#include <optional>

#include "absl/strings/match.h"

namespace perch {

// The protocols in which a model is asked for a reply.
enum class ModelApi { kMessages, kResponses, kChatCompletions };

// `path` is without its query.
inline std::optional<ModelApi> ModelApiOf(absl::string_view method, absl::string_view path) {
  if (method != "POST") return std::nullopt;
  if (absl::EndsWith(path, "/v1/messages")) return ModelApi::kMessages;
  if (absl::EndsWith(path, "/responses")) return ModelApi::kResponses;
  if (absl::EndsWith(path, "/chat/completions")) return ModelApi::kChatCompletions;
  return std::nullopt;
}

}  // namespace perch
