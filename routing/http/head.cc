#include "routing/http/head.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace perch {
namespace {

auto Named(absl::string_view name) {
  return [name](const HttpField& field) { return absl::EqualsIgnoreCase(field.name, name); };
}

}  // namespace

absl::string_view HttpHead::Get(absl::string_view name) const {
  const auto found = std::ranges::find_if(fields, Named(name));
  return found == fields.end() ? absl::string_view() : absl::string_view(found->value);
}

bool HttpHead::Has(absl::string_view name) const {
  return std::ranges::any_of(fields, Named(name));
}

void HttpHead::Remove(absl::string_view name) { std::erase_if(fields, Named(name)); }

void HttpHead::Set(absl::string_view name, absl::string_view value) {
  HttpField field{std::string(name), std::string(value)};
  Remove(field.name);
  fields.push_back(std::move(field));
}

void HttpHead::RemoveHopByHop() {
  const std::string listed(Get("connection"));
  for (const absl::string_view name : absl::StrSplit(listed, ',')) {
    Remove(absl::StripAsciiWhitespace(name));
  }
  for (const char* name : {"connection", "content-length", "expect", "host", "keep-alive",
                           "proxy-authenticate", "proxy-authorization", "proxy-connection", "te",
                           "trailer", "transfer-encoding", "upgrade"}) {
    Remove(name);
  }
}

absl::string_view HttpHead::path() const {
  return absl::string_view(target).substr(0, target.find('?'));
}

absl::string_view HttpHead::query() const {
  return absl::string_view(target).substr(path().size());
}

}  // namespace perch
