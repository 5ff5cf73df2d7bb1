#include "routing/gateway/secrets.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "routing/wire/occurrences.h"

namespace perch {
namespace {

// A shorter value is a placeholder, and would be found in any text.
constexpr size_t kMinSecretBytes = 12;
// Each costs a search of every request. A login is renewed about once an hour.
constexpr size_t kMaxSecrets = 32;

}  // namespace

bool IsSecretField(absl::string_view name) {
  constexpr std::array kSigns = {"auth",     "cookie", "credential", "jwt",      "key",
                                 "password", "secret", "token",      "signature"};
  const std::string lower = absl::AsciiStrToLower(name);
  return lower != "idempotency-key" && std::ranges::any_of(kSigns, [&lower](const char* sign) {
           return absl::StrContains(lower, sign);
         });
}

absl::string_view TokenOf(absl::string_view value) { return value.substr(value.rfind(' ') + 1); }

void Secrets::Add(absl::string_view secret) {
  if (secret.size() < kMinSecretBytes) return;
  const std::lock_guard lock(mutex_);
  std::erase(known_, secret);
  known_.emplace_front(secret);
  if (known_.size() > kMaxSecrets) known_.pop_back();
}

void Secrets::AddFrom(const HttpHead& head, const JsonDocument& body) {
  for (const char* list : {"mcp_servers", "tools"}) {
    for (const JsonSpan server : body.root()[list].children()) {
      Add(server["authorization_token"].word());
      Add(TokenOf(server["authorization"].word()));
      for (const JsonSpan field : server["headers"].children()) {
        if (IsSecretField(field.key())) Add(TokenOf(field.word()));
      }
    }
  }
  for (const auto& [name, value] : head.fields) {
    if (IsSecretField(name)) Add(TokenOf(value));
  }
}

std::vector<JsonSpan> Secrets::QuotingStrings(const JsonDocument& body) const {
  std::vector<JsonSpan> strings;
  const std::lock_guard lock(mutex_);
  for (const std::string& secret : known_) {
    ForEachOccurrence(body.text(), secret, [&](size_t at) {
      if (const JsonSpan value = body.StringAt(at)) strings.push_back(value);
    });
  }
  return strings;
}

std::string Secrets::Mask(absl::string_view text) const {
  std::vector<std::pair<absl::string_view, absl::string_view>> masks;
  const std::lock_guard lock(mutex_);
  masks.reserve(known_.size());
  for (const std::string& secret : known_) masks.emplace_back(secret, "[a credential]");
  return absl::StrReplaceAll(text, masks);
}

}  // namespace perch
