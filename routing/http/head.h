#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

struct HttpField {
  std::string name;
  std::string value;
};

// The start of a request or a response. Field names match in any case.
struct HttpHead {
  // The first such field's value, or "".
  absl::string_view Get(absl::string_view name) const;
  bool Has(absl::string_view name) const;
  void Remove(absl::string_view name);
  void Set(absl::string_view name, absl::string_view value);
  // Removes what describes one connection and not the message.
  void RemoveHopByHop();

  // `target` up to its "?", and from there on.
  absl::string_view path() const;
  absl::string_view query() const;

  // Of a request.
  std::string method;
  std::string target;
  // Of a response.
  int status = 0;
  std::vector<HttpField> fields;
  // Of the body, if the sender stated it.
  std::optional<size_t> length;
};

}  // namespace perch
