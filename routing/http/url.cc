#include "routing/http/url.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/http.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace perch {
namespace {

std::string Take(char* text) {
  std::string copy = text != nullptr ? text : "";
  OPENSSL_free(text);
  return copy;
}

std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool escape = text.size() >= 3 && text[0] == '%' && absl::ascii_isxdigit(text[1]) &&
                        absl::ascii_isxdigit(text[2]);
    decoded += escape ? absl::HexStringToBytes(text.substr(1, 2)) : std::string(1, text[0]);
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

std::string EitherCase(const Environment& environment, const std::string& lower) {
  const std::string value = ValueOf(environment, lower);
  return value.empty() ? ValueOf(environment, absl::AsciiStrToUpper(lower)) : value;
}

// For an entry such as "10.0.0.0/8".
bool InNetwork(const std::string& host, absl::string_view entry) {
  const std::pair<std::string, absl::string_view> parts = absl::StrSplit(entry, '/');
  in_addr address{};
  in_addr network{};
  uint32_t bits = 0;
  return absl::SimpleAtoi(parts.second, &bits) && bits <= 32 &&
         inet_pton(AF_INET, host.c_str(), &address) == 1 &&
         inet_pton(AF_INET, parts.first.c_str(), &network) == 1 &&
         uint64_t{ntohl(address.s_addr ^ network.s_addr)} >> (32 - bits) == 0;
}

bool IsExempt(const Url& url, absl::string_view entry) {
  if (entry == "*" || InNetwork(url.host, entry)) return true;
  absl::ConsumePrefix(&entry, "*");
  absl::ConsumePrefix(&entry, ".");
  return std::ranges::any_of(std::vector{url.host, url.Authority(true)}, [entry](const auto& name) {
    return absl::EqualsIgnoreCase(name, entry) ||
           absl::EndsWithIgnoreCase(name, absl::StrCat(".", entry));
  });
}

}  // namespace

absl::StatusOr<Url> Url::Parse(const std::string& text) {
  const size_t scheme_end = std::min(text.find("://"), text.size());
  const std::string scheme = absl::AsciiStrToLower(text.substr(0, scheme_end));
  int tls = 0;
  char* user = nullptr;
  char* host = nullptr;
  char* path = nullptr;
  Url url;
  if ((scheme != "http" && scheme != "https") ||
      OSSL_HTTP_parse_url((scheme + text.substr(scheme_end)).c_str(), &tls, &user, &host, nullptr,
                          &url.port, &path, nullptr, nullptr) != 1) {
    return absl::InvalidArgumentError("it is not an http or https URL");
  }
  url.tls = tls != 0;
  url.user = PercentDecoded(Take(user));
  url.host = std::string(absl::StripSuffix(absl::StripPrefix(Take(host), "["), "]"));
  url.path = Take(path);
  while (url.path.ends_with('/')) url.path.pop_back();
  if (url.host.empty()) return absl::InvalidArgumentError("it names no host");
  return url;
}

std::string Url::Authority(bool always_port) const {
  const std::string name = absl::StrContains(host, ':') ? absl::StrCat("[", host, "]") : host;
  return port == (tls ? 443 : 80) && !always_port ? name : absl::StrCat(name, ":", port);
}

bool Url::IsLoopback() const {
  return absl::EqualsIgnoreCase(host, "localhost") || host == "::1" ||
         InNetwork(host, "127.0.0.0/8");
}

absl::StatusOr<std::optional<Url>> ForwardProxyFor(const Url& url, const Environment& environment) {
  std::string name = url.tls ? "https_proxy" : "http_proxy";
  if (EitherCase(environment, name).empty()) name = "all_proxy";
  const std::string value = EitherCase(environment, name);
  if (value.empty() || (!url.tls && url.IsLoopback())) return std::nullopt;
  const std::string exempt = EitherCase(environment, "no_proxy");
  for (const absl::string_view entry :
       absl::StrSplit(exempt, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    if (IsExempt(url, entry)) return std::nullopt;
  }
  absl::StatusOr<Url> proxy =
      Url::Parse(absl::StrContains(value, "://") ? value : "http://" + value);
  if (proxy.ok() && !proxy->tls) return *std::move(proxy);
  return absl::FailedPreconditionError(
      absl::StrCat(absl::AsciiStrToUpper(name),
                   " must be an http:// URL, since perch speaks to no other proxy"));
}

}  // namespace perch
