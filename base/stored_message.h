// Protobuf messages as the values of a Database.
#pragma once

#include <google/protobuf/message_lite.h>

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/database.h"

namespace perch {

inline absl::Status ParseStored(absl::string_view value, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(value.data(), static_cast<int>(value.size()))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a stored ", message.GetTypeName(), " is damaged"));
}

template <typename Message>
absl::StatusOr<std::optional<Message>> LoadMessage(const Database& database,
                                                   const std::string& key) {
  const absl::StatusOr<std::string> value = database.Get(key);
  if (absl::IsNotFound(value.status())) return std::nullopt;
  PERCH_RETURN_IF_ERROR(value.status());
  Message message;
  PERCH_RETURN_IF_ERROR(ParseStored(*value, message));
  return message;
}

// As Database::Scan, until `visit` returns false.
template <typename Message, typename Visit>
absl::Status ScanMessages(const Database& database, const std::string& prefix,
                          const std::string& from, Visit visit) {
  absl::Status parsed;
  PERCH_RETURN_IF_ERROR(
      database.Scan(prefix, from, [&](absl::string_view, absl::string_view value) {
        Message message;
        parsed = ParseStored(value, message);
        return parsed.ok() && visit(std::move(message));
      }));
  return parsed;
}

}  // namespace perch
