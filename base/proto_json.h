#pragma once

#include <google/protobuf/util/json_util.h>

#include <string>

#include "base/status.h"

namespace perch {

// On one line, with the field names of the .proto file, and with fields that have their default.
inline absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto printed = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!printed.ok()) return absl::InternalError("cannot print JSON: " + printed.ToString());
  return json;
}

}  // namespace perch
