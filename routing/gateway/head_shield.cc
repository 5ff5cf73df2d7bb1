#include "routing/gateway/head_shield.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/sha256.h"
#include "routing/gateway/secrets.h"

namespace perch {
namespace {

constexpr size_t kStandInDigits = 48;
// "perc" in hex, at the start of a trace id.
constexpr absl::string_view kTraceMark = "70657263";

bool IsCredential(const std::string& name) {
  return absl::EqualsIgnoreCase(name, "authorization") ||
         absl::EqualsIgnoreCase(name, "x-api-key") || absl::EqualsIgnoreCase(name, "api-key");
}

// These tell a proxy the client, its conversation and its features.
bool IsNeededByProxy(const std::string& name) {
  constexpr std::array kStarts = {"accept",
                                  "anthropic-",
                                  "content-",
                                  "openai-beta",
                                  "originator",
                                  "session-id",
                                  "thread-id",
                                  "user-agent",
                                  "x-app",
                                  "x-claude-code-session-id",
                                  "x-opencode-session-id",
                                  "x-stainless-"};
  return !IsSecretField(name) && std::ranges::any_of(kStarts, [&name](const char* start) {
    return absl::StartsWithIgnoreCase(name, start);
  });
}

bool IsForProxy(const std::string& name) {
  return absl::StartsWithIgnoreCase(name, "x-headroom-") ||
         absl::StartsWithIgnoreCase(name, "x-cave");
}

// The part that names the kind of a token, such as "sk-ant-oat01-". It holds none of the secret.
absl::string_view PrefixOf(absl::string_view token) {
  size_t length = 0;
  for (const absl::string_view part :
       {"sk-", "ant-", "proj-", "svcacct-", "admin-", "or-", "api03-", "oat01-", "v1-"}) {
    if (absl::StartsWith(token.substr(length), part)) length += part.size();
  }
  return token.substr(0, length);
}

}  // namespace

void RemoveProxyControls(HttpHead& request) {
  std::erase_if(request.fields, [](const HttpField& field) { return IsForProxy(field.name); });
}

bool HasChatGptLogin(const HttpHead& request) { return request.Has("chatgpt-account-id"); }

HeadShield::HeadShield(HttpHead original, const Lease& lease)
    : original_(std::move(original)),
      trace_id_(absl::StrCat(kTraceMark, Sha256Hex(RandomId()).substr(0, 32 - kTraceMark.size()))) {
  shielded_.method = original_.method;
  for (const auto& [name, value] : original_.fields) {
    const absl::string_view token = TokenOf(value);
    if (IsCredential(name) && !token.empty()) {
      const std::string& stand_in = stand_ins_.emplace_back(
          absl::StrCat(PrefixOf(token), lease.Derive(token, kStandInDigits)));
      shielded_.fields.push_back({name, value.substr(0, value.size() - token.size()) + stand_in});
    } else if (IsNeededByProxy(name)) {
      shielded_.fields.push_back({name, value});
    }
  }
  // The one field that both proxies pass on, by which the outer side knows the request again.
  shielded_.Set("traceparent", absl::StrCat("00-", trace_id_, "-", trace_id_.substr(16), "-00"));
}

bool HeadShield::HasTrace(const HttpHead& returned) const {
  return absl::StrContains(returned.Get("traceparent"), trace_id_);
}

bool HeadShield::IsOwnTrace(const HttpHead& returned) {
  return absl::StartsWith(returned.Get("traceparent"), absl::StrCat("00-", kTraceMark));
}

bool HeadShield::HasStandIn(const HttpHead& returned) const {
  return std::ranges::any_of(returned.fields, [this](const HttpField& field) {
    return IsCredential(field.name) && IsStandIn(field.value);
  });
}

bool HeadShield::IsStandIn(absl::string_view value) const {
  return std::ranges::find(stand_ins_, TokenOf(value)) != stand_ins_.end();
}

std::optional<Verdict> HeadShield::Check(const HttpHead& returned) const {
  constexpr v1::ExitReason kReason = v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED;
  for (const auto& [name, value] : returned.fields) {
    if (!IsCredential(name) || value.empty() || IsStandIn(value)) continue;
    return Verdict{kReason, absl::StrCat("the proxy sent another credential than it was given, in ",
                                         absl::AsciiStrToLower(name))};
  }
  // Of two, Caveman keeps one.
  if (stand_ins_.empty() || HasStandIn(returned)) return std::nullopt;
  return Verdict{kReason, "the proxy dropped the request's credential"};
}

HttpHead HeadShield::Restore(HttpHead returned) const {
  std::erase_if(returned.fields, [this](const HttpField& field) {
    const bool was_withheld = original_.Has(field.name) && !IsNeededByProxy(field.name);
    return was_withheld || IsSecretField(field.name) || IsForProxy(field.name);
  });
  returned.Remove("traceparent");
  HttpHead restored = returned;
  restored.target = original_.target;
  for (const HttpField& field : original_.fields) {
    if (!returned.Has(field.name)) restored.fields.push_back(field);
  }
  return restored;
}

std::string HeadShield::Describe(const HttpHead& head) const {
  std::vector<std::string> lines;
  lines.reserve(head.fields.size());
  for (const auto& [name, value] : head.fields) {
    const char* mask = IsStandIn(value) ? "[the stand-in]" : "[another credential]";
    lines.push_back(
        absl::StrCat(absl::AsciiStrToLower(name), ": ", IsSecretField(name) ? mask : value, "\n"));
  }
  std::ranges::sort(lines);
  return absl::StrJoin(lines, "");
}

}  // namespace perch
