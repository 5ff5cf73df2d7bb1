#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "routing/http/head.h"
#include "routing/wire/json.h"

namespace perch {

// Whether a field of a head is named like something that authenticates.
bool IsSecretField(absl::string_view name);
// A field's value without a scheme such as "Bearer ".
absl::string_view TokenOf(absl::string_view value);

// The session's credentials, as far as its gateway knows them. Safe to call from any thread.
class Secrets {
 public:
  void Add(absl::string_view secret);
  // Those in the head's fields, and those that the body gives the provider for other servers.
  void AddFrom(const HttpHead& head, const JsonDocument& body);

  // The strings of `body` that quote one.
  std::vector<JsonSpan> QuotingStrings(const JsonDocument& body) const;
  std::string Mask(absl::string_view text) const;

 private:
  mutable std::mutex mutex_;
  // The most recently seen first.
  std::deque<std::string> known_;
};

}  // namespace perch
