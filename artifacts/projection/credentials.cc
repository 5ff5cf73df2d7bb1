#include "artifacts/projection/credentials.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/secrets/named_values.h"
#include "artifacts/projection/secrets/provider_keys.h"

namespace perch::secrets {
namespace {

// Finds credentials in one pass. Each step starts at a word and returns where to go on.
class Finder : private Scan {
 public:
  explicit Finder(absl::string_view text) : Scan(text) {}

  std::vector<Credential> Find() && {
    for (size_t at = 0; at < text().size();) {
      if (text()[at] == '\\' && IsAmong(At(at + 1), "nrt")) {
        at += 2;
      } else if (!absl::ascii_isalnum(text()[at])) {
        ++at;
      } else {
        const size_t end = Skip(text(), at, absl::ascii_isalnum);
        at = std::max(end, ReadWord(at, end));
      }
    }
    return TakeFound();
  }

 private:
  // Returns the end of a credential that the word starts or announces, or 0.
  size_t ReadWord(size_t begin, size_t end) {
    const absl::string_view word = Between(begin, end);
    if (word.size() >= 20 || IsAmong(At(end), "-_.")) {
      if (const size_t length = KeyLength(From(begin))) return Add(begin, begin + length);
    }
    if (absl::StartsWith(word, "eyJ") && begin >= no_web_token_before_) {
      if (const size_t token_end = ReadWebToken(begin)) return token_end;
    }
    if (word == "BEGIN") return ReadPrivateKey(end);
    if (At(end) == ':' &&
        (absl::StartsWith(From(end), "://") || absl::StartsWith(From(end), R"(:\/\/)"))) {
      return ReadUrl(end + (At(end + 1) == '/' ? 3 : 5));
    }
    if (At(end) == ' ' && word.size() == 6 && absl::EqualsIgnoreCase(word, "bearer")) {
      return named_.ReadAuthorization(begin);
    }
    if (At(begin - 1) == '-' && IsAmong(At(begin - 2), " -")) {
      if (const size_t flag_end = ReadFlag(begin, end)) return flag_end;
    }
    return MayEndSecretName(word) ? named_.ReadAfter(begin, end) : 0;
  }

  // Flags that mean a password to one program only: `curl -u user:password`, `mysql -ppassword`.
  size_t ReadFlag(size_t begin, size_t end) {
    const absl::string_view word = Between(begin, end);
    const bool is_short = At(begin - 2) == ' ';
    if (is_short && word[0] == 'p') {
      if (word.size() > 1 && FollowsCommand(begin, {"mysql", "mariadb"}))
        return ReadArgument(begin + 1, false);
      if (word.size() == 1 && FollowsCommand(begin, {"mysql", "mariadb", "sshpass", " login"})) {
        const bool is_attached = !IsBlank(At(end));
        if (is_attached || !FollowsCommand(begin, {"mysql", "mariadb"}))
          return ReadArgument(is_attached ? end : end + 1, false);
      }
    }
    const bool names_user = is_short ? word.size() <= 5 && word.back() == 'u' : word == "user";
    return names_user && IsAmong(At(end), " =") && FollowsCommand(begin, {"curl "})
               ? ReadArgument(end + 1, true)
               : 0;
  }

  bool FollowsCommand(size_t at, Words programs) const {
    absl::string_view command = Before(at, 512);
    for (size_t feed = command.size();
         feed > 0 && (feed = command.rfind('\n', feed - 1)) != absl::string_view::npos;) {
      if (feed > 0 && command[feed - 1] == '\\') continue;
      command.remove_prefix(feed + 1);
      break;
    }
    for (const absl::string_view separator : {"&&", "| ", "; "}) {
      command = command.substr(command.rfind(separator) + 1);
    }
    return std::ranges::any_of(programs,
                               [command](auto name) { return absl::StrContains(command, name); });
  }

  size_t ReadArgument(size_t quote, bool after_colon) {
    size_t begin = SkipQuote(quote);
    const size_t end =
        begin > quote
            ? QuotedEnd(begin, Between(quote, begin))
            : Skip(text(), begin, [](char byte) { return !IsAmong(byte, " \t\n\"'`\\"); });
    if (end <= begin) return 0;
    if (after_colon) begin += std::min(Between(begin, end).find(':'), end - begin - 1) + 1;
    return IsSecret(Secrecy::kPassword, Between(begin, end), true) ? Add(begin, end) : 0;
  }

  size_t ReadWebToken(size_t begin) {
    const size_t dot = no_web_token_before_ = Skip(text(), begin, IsKeyByte);
    if (dot - begin < 11 || At(dot) != '.') return 0;
    size_t end = Skip(text(), dot, IsDottedKeyByte);
    while (end > dot && text()[end - 1] == '.') --end;
    return end - dot > 8 ? Add(begin, end) : 0;
  }

  // The password in "user:password@host", the token in "token@host", or the path of a web hook.
  size_t ReadUrl(size_t begin) {
    const size_t end =
        Skip(text(), begin, [](char byte) { return !IsAmong(byte, "/ \t\n\"<>\\"); });
    const absl::string_view authority = Between(begin, end);
    const size_t colon = authority.find(':');
    const size_t at_sign = authority.rfind('@');
    if (at_sign == absl::string_view::npos) return ReadWebHook(begin);
    if (colon + 1 == at_sign || colon > at_sign) {
      const absl::string_view user = authority.substr(0, std::min(colon, at_sign));
      const bool is_token =
          std::ranges::all_of(user, IsDottedKeyByte) && IsSecret(Secrecy::kPossible, user, true);
      return is_token ? Add(begin, begin + user.size()) : 0;
    }
    // The user may be a key, as in "ghp_…:x-oauth-basic@".
    if (const size_t length = KeyLength(authority)) Add(begin, begin + length);
    if (IsStandIn(Between(begin + colon + 1, begin + at_sign))) return 0;
    return Add(begin + colon + 1, begin + at_sign);
  }

  size_t ReadWebHook(size_t begin) {
    for (const absl::string_view start :
         {"hooks.slack.com/services/", "discord.com/api/webhooks/"}) {
      if (!absl::StartsWith(From(begin), start)) continue;
      begin += start.size();
      const size_t end =
          Skip(text(), begin, [](char byte) { return IsKeyByte(byte) || byte == '/'; });
      return end - begin >= 24 ? Add(begin, end) : 0;
    }
    return 0;
  }

  // Masks the body of a PEM or PGP private key line by line, whether its line feeds are real or
  // escaped, and whatever prefix a log or a diff gives its lines. It may lack its end.
  size_t ReadPrivateKey(size_t at) {
    const absl::string_view header = From(at).substr(0, 48);
    const size_t dashes = header.find("-----");
    if (dashes == absl::string_view::npos ||
        !absl::StrContains(header.substr(0, dashes), "PRIVATE KEY"))
      return 0;
    constexpr size_t kLeastLineBytes = 32;
    // Room for the headers of an encrypted key, or for the prefix of a line.
    constexpr size_t kMostOtherBytes = 200;
    size_t body_end = at + dashes + 5;
    size_t masked_end = 0;
    Credential last_word;
    for (at = body_end; at < text().size() && at - body_end < kMostOtherBytes;) {
      if (absl::StartsWith(From(at), "-----")) break;
      if (!IsBase64Byte(text()[at])) {
        at += text()[at] == '\\' && IsAmong(At(at + 1), "nr") ? 2 : 1;
        continue;
      }
      const size_t begin = at;
      at = Skip(text(), at, IsBase64Byte);
      while (At(at) == '\\' && At(at + 1) == '/') at = Skip(text(), at + 1, IsBase64Byte);
      const bool ends_line =
          IsAmong(At(Skip(text(), at, IsBlank)), "\n\\\"'") || absl::StartsWith(From(at), " -----");
      if (at - begin >= kLeastLineBytes) {
        masked_end = body_end = Add(begin, at);
        last_word = {};
      } else if (ends_line && last_word.end == 0 && at - begin >= 4) {
        last_word = {begin, at};
      }
    }
    // The last line of the body may be short.
    if (masked_end == 0 || last_word.end == 0) return masked_end;
    const bool is_body = absl::StrContains(From(at).substr(0, 10), "-----END") ||
                         CountChanges(Between(last_word.begin, last_word.end)) >= 3;
    return is_body ? Add(last_word.begin, last_word.end) : masked_end;
  }

  NamedValues named_{*this};
  // Keeps a long word from being read once for each of its parts.
  size_t no_web_token_before_ = 0;
};

}  // namespace
}  // namespace perch::secrets

namespace perch {

std::vector<Credential> FindCredentials(absl::string_view text) {
  return secrets::Finder(text).Find();
}

std::string MaskCredentials(absl::string_view text) {
  std::string masked;
  size_t at = 0;
  for (const Credential& credential : FindCredentials(text)) {
    absl::StrAppend(&masked, text.substr(at, credential.begin - at), kMask);
    at = credential.end;
  }
  absl::StrAppend(&masked, text.substr(at));
  return masked;
}

}  // namespace perch
