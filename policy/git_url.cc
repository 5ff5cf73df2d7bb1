#include "policy/git_url.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kMaxGitUrlBytes = 2048;
constexpr size_t kNowhere = absl::string_view::npos;
constexpr std::array<absl::string_view, 5> kGitSchemes = {"https", "http", "ssh", "git", "file"};

absl::Status BadUrl(absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat("the git URL ", fault));
}

absl::Status UnknownUrlForm() {
  return BadUrl(
      "must start with https://, http://, ssh://, git:// or file:///, or be [USER@]HOST:PATH");
}

absl::Status UrlHasCredentials() {
  return BadUrl(
      "holds credentials, which would be stored with the session; give them to the daemon's git "
      "through a credential helper or an ssh key");
}

bool IsGitScheme(absl::string_view name) { return std::ranges::count(kGitSchemes, name) > 0; }

// ssh would take a leading dash for an option.
bool IsUrlWord(absl::string_view text, absl::string_view punctuation) {
  return !text.empty() && text[0] != '-' && std::ranges::all_of(text, [&](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(punctuation, letter);
  });
}

// [USER@]HOST[:PORT]
absl::Status CheckUrlAuthority(absl::string_view text, bool is_ssh) {
  if (const size_t at = text.rfind('@'); at != kNowhere) {
    const absl::string_view user = text.substr(0, at);
    if (!is_ssh || absl::StrContains(user, ':')) return UrlHasCredentials();
    if (!IsUrlWord(user, ".-_+")) return BadUrl("has a malformed user name");
    text.remove_prefix(at + 1);
  }
  if (const size_t colon = text.rfind(':'); colon != kNowhere && !absl::EndsWith(text, "]")) {
    const absl::string_view port = text.substr(colon + 1);
    if (port.empty() || port.size() > 5 || !std::ranges::all_of(port, absl::ascii_isdigit)) {
      return BadUrl("has a malformed port");
    }
    text = text.substr(0, colon);
  }
  const bool is_host = absl::ConsumePrefix(&text, "[")
                           ? absl::ConsumeSuffix(&text, "]") && IsUrlWord(text, ":.")
                           : IsUrlWord(text, ".-_");
  return is_host ? absl::OkStatus() : BadUrl("has no well-formed host");
}

std::string DecodePercents(absl::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const absl::string_view digits = text.substr(at + 1, 2);
    if (text[at] == '%' && digits.size() == 2 &&
        std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      decoded += absl::HexStringToBytes(digits);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

absl::Status CheckUrlPath(absl::string_view encoded) {
  if (encoded.find_first_of("?#") != kNowhere) return BadUrl("has a query or a fragment");
  const std::string path = DecodePercents(encoded);
  if (path.empty()) return BadUrl("has no path");
  if (path[0] == '-') return BadUrl("has a path that starts with a dash");
  // git looks for a bracketed host even in the path.
  if (std::ranges::any_of(path, absl::ascii_iscntrl) || path.find_first_of("\\[]") != kNowhere) {
    return BadUrl("has a control character, a backslash or a bracket in its path");
  }
  for (const absl::string_view part : absl::StrSplit(path, '/')) {
    // Some servers drop what follows a semicolon.
    if (part.substr(0, part.find(';')) == "..") return BadUrl("has \"..\" in its path");
  }
  return absl::OkStatus();
}

absl::Status CheckScpLikeUrl(absl::string_view url) {
  const size_t bracket = url.find('[');
  const size_t colon = url.find(':', bracket < url.find(':') ? url.find(']') : 0);
  const absl::string_view authority = url.substr(0, colon);
  if (colon == kNowhere || absl::StrContains(authority, '/') ||
      IsGitScheme(absl::AsciiStrToLower(authority))) {
    return UnknownUrlForm();
  }
  const absl::string_view path = url.substr(colon + 1);
  if (absl::StartsWith(path, ":")) return BadUrl("names a remote helper, and perch runs none");
  if (absl::StrContains(path.substr(0, path.find('/')), '@')) return UrlHasCredentials();
  PERCH_RETURN_IF_ERROR(CheckUrlAuthority(authority, /*is_ssh=*/true));
  return CheckUrlPath(path);
}

}  // namespace

absl::Status CheckGitUrl(absl::string_view url) {
  if (url.empty()) return BadUrl("is empty");
  if (url.size() > kMaxGitUrlBytes) {
    return BadUrl(absl::StrCat("has ", url.size(), " bytes, and the limit is ", kMaxGitUrlBytes));
  }
  if (url[0] == '-') return BadUrl("starts with a dash");
  const size_t colon = url.find(':');
  if (colon == kNowhere || !absl::StartsWith(url.substr(colon), "://")) return CheckScpLikeUrl(url);
  const absl::string_view scheme = url.substr(0, colon);
  if (!IsGitScheme(scheme)) return UnknownUrlForm();
  const absl::string_view rest = url.substr(colon + 3);
  const absl::string_view authority = rest.substr(0, rest.find('/'));
  if (scheme != "file") {
    PERCH_RETURN_IF_ERROR(CheckUrlAuthority(authority, scheme == "ssh"));
  } else if (!authority.empty()) {
    return UnknownUrlForm();
  }
  return CheckUrlPath(rest.substr(authority.size()));
}

absl::Status CheckGitRevision(absl::string_view revision) {
  const absl::string_view name = NameInRevision(revision);
  const absl::string_view steps = revision.substr(std::min(name.size(), revision.size()));
  if (!name.empty() && name[0] != '-' && name != "@" && name.find_first_of(" :?*[\\") == kNowhere &&
      !absl::StrContains(name, "..") && !absl::StrContains(name, "@{") &&
      steps.find_first_not_of("~^0123456789") == kNowhere) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the revision \"", OneLine(revision, 80), "\" is not a branch, a tag, a ref or a commit id"));
}

absl::string_view NameInRevision(absl::string_view revision) {
  return revision.empty() ? "HEAD" : revision.substr(0, revision.find_first_of("~^"));
}

absl::StatusOr<std::string> CleanSubdirectory(absl::string_view path) {
  std::vector<absl::string_view> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  const bool leaves = std::ranges::any_of(parts, [](absl::string_view part) {
    return part == ".." || absl::EqualsIgnoreCase(part, ".git");
  });
  if (!leaves && !absl::StartsWith(path, "/")) return absl::StrJoin(parts, "/");
  return absl::InvalidArgumentError(
      absl::StrCat("the subdirectory \"", OneLine(path, 200),
                   "\" must be relative to the repository's root, without \"..\" or \".git\""));
}

absl::Status CheckGitUrlPattern(absl::string_view pattern) {
  if (pattern == "*" || pattern == "file://*") return absl::OkStatus();
  const bool is_prefix = absl::ConsumeSuffix(&pattern, "*");
  // Or "https://example.com*" would take in example.com.example.net.
  if (absl::StrContains(pattern, '*') ||
      (is_prefix && !absl::EndsWith(pattern, "/") && !absl::EndsWith(pattern, ":"))) {
    return BadUrl("may have a * only at its end, after a / or a :");
  }
  if (!is_prefix) return CheckGitUrl(pattern);
  const bool lacks_host = absl::EndsWith(pattern, "://");
  return CheckGitUrl(absl::StrCat(pattern, lacks_host ? "host/path" : "path"));
}

bool GitUrlMatches(absl::string_view pattern, absl::string_view url) {
  if (pattern == "*") return !absl::StartsWith(url, "file://");
  return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(url, pattern) : url == pattern;
}

}  // namespace perch
