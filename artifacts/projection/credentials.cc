#include "artifacts/projection/credentials.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace perch {
namespace {

using Words = std::initializer_list<absl::string_view>;

bool IsAmong(char byte, absl::string_view bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}
bool IsBlank(char byte) { return byte == ' ' || byte == '\t'; }
bool IsQuote(char byte) { return byte == '"' || byte == '\''; }
bool IsKeyByte(char byte) { return absl::ascii_isalnum(byte) || byte == '_' || byte == '-'; }
bool IsDottedKeyByte(char byte) { return IsKeyByte(byte) || byte == '.'; }
bool IsBase64Byte(char byte) { return absl::ascii_isalnum(byte) || IsAmong(byte, "+/="); }
bool IsTokenByte(char byte) { return IsDottedKeyByte(byte) || IsAmong(byte, "+/=~:%"); }

template <typename Predicate>
size_t Skip(absl::string_view text, size_t at, Predicate matches) {
  while (at < text.size() && matches(text[at])) ++at;
  return at;
}

bool HasDigit(absl::string_view text) { return std::ranges::any_of(text, absl::ascii_isdigit); }

bool EndsWithAny(absl::string_view text, Words endings) {
  return std::ranges::any_of(
      endings, [text](auto ending) { return absl::EndsWithIgnoreCase(text, ending); });
}

bool IsAnyOf(absl::string_view text, Words words) {
  return std::ranges::any_of(words,
                             [text](auto word) { return absl::EqualsIgnoreCase(text, word); });
}

// How often a digit meets a letter, or a capital follows a small letter. Generated text has many.
size_t CountChanges(absl::string_view text) {
  size_t changes = 0;
  for (size_t i = 1; i < text.size(); ++i) {
    const char a = text[i - 1];
    const char b = text[i];
    changes += (absl::ascii_isalpha(a) && absl::ascii_isdigit(b)) ||
               (absl::ascii_isdigit(a) && absl::ascii_isalpha(b)) ||
               (absl::ascii_islower(a) && absl::ascii_isupper(b));
  }
  return changes;
}

// Providers' keys.

struct KeyShape {
  absl::string_view prefix;
  // After the prefix.
  size_t least_bytes;
  // Names in code and prose start this way too, so the rest must not read as words.
  bool is_ambiguous = false;
  bool has_dots = false;
};

constexpr KeyShape kKeyShapes[] = {
    {"sk-ant-", 12},
    {"sk-proj-", 12},
    {"sk-", 16, true},
    {"sk_live_", 12},
    {"sk_test_", 12},
    {"rk_live_", 12},
    {"rk_test_", 12},
    {"whsec_", 20},
    {"ghp_", 30},
    {"gho_", 30},
    {"ghu_", 30},
    {"ghs_", 30, false, true},
    {"ghr_", 30},
    {"github_pat_", 30},
    {"glpat-", 20, false, true},
    {"glrt-", 20, false, true},
    {"gldt-", 20},
    {"glptt-", 20},
    {"glcbt-", 20},
    {"xoxa-", 10},
    {"xoxb-", 10},
    {"xoxe-", 10},
    {"xoxp-", 10},
    {"xoxr-", 10},
    {"xoxs-", 10},
    {"xapp-1-", 10},
    {"AIza", 35},
    {"GOCSPX-", 20},
    {"ya29.", 20, false, true},
    {"npm_", 36, true},
    {"pypi-Ag", 30},
    {"hf_", 30, true},
};

bool ReadsAsWords(absl::string_view text) {
  const bool has_separator =
      std::ranges::any_of(text, [](char byte) { return IsAmong(byte, "-_"); });
  return has_separator && CountChanges(text) < 5 && !HasDigit(text.substr(text.size() - 8));
}

// The length of the key that starts `text`, or 0.
size_t KeyLength(absl::string_view text) {
  // Enough to judge by. Looking further at every word would take quadratic time.
  const absl::string_view start = text.substr(0, 128);
  if (absl::StartsWith(start, "AKIA") || absl::StartsWith(start, "ASIA")) {
    const size_t end = Skip(
        start, 0, [](char byte) { return absl::ascii_isupper(byte) || absl::ascii_isdigit(byte); });
    return end == 20 ? end : 0;
  }
  for (const KeyShape& shape : kKeyShapes) {
    if (shape.prefix[0] != start[0] || !absl::StartsWith(start, shape.prefix)) continue;
    const auto in_key = shape.has_dots ? IsDottedKeyByte : IsKeyByte;
    const absl::string_view rest = start.substr(shape.prefix.size());
    const absl::string_view body = rest.substr(0, Skip(rest, 0, in_key));
    if (body.size() < shape.least_bytes || (shape.is_ambiguous && ReadsAsWords(body))) continue;
    return Skip(text, 0, in_key);
  }
  return 0;
}

// Names that say what their value is.

enum class Secrecy {
  kNone,
  // Often a map's key or a parser's token, so the value must look generated.
  kPossible,
  kCertain,
  // People choose these, so they may be short and plain.
  kPassword,
  // A scheme, then the credential.
  kAuthorization,
};

Secrecy SecrecyOf(absl::string_view name) {
  if (EndsWithAny(name, {"authorization"})) return Secrecy::kAuthorization;
  if (EndsWithAny(name, {"password", "passwd", "passphrase", "_pwd"})) {
    return Secrecy::kPassword;
  }
  if (EndsWithAny(name, {"secret", "secret_key_base", "_auth"})) return Secrecy::kCertain;
  const bool is_key = EndsWithAny(name, {"key"});
  if (!is_key && !EndsWithAny(name, {"token"})) return Secrecy::kNone;
  absl::string_view kind = name.substr(0, name.size() - (is_key ? 3 : 5));

  if (!kind.empty() && !absl::ascii_isalnum(kind.back())) kind.remove_suffix(1);
  if (EndsWithAny(kind, {"public", "cache", "idempotency", "primary", "foreign", "sort",
                         "partition", "page", "next", "continuation"})) {
    return Secrecy::kNone;
  }
  if (EndsWithAny(kind, {"api", "secret", "access", "private", "auth", "refresh", "session",
                         "bearer", "signing", "encryption", "master", "account"})) {
    return Secrecy::kCertain;
  }
  if (absl::EndsWith(name, "TOKEN") || absl::EndsWith(name, "_token")) return Secrecy::kCertain;
  return is_key && kind.empty() && name != "KEY" ? Secrecy::kNone : Secrecy::kPossible;
}

// A variable, template, path or mask that stands for the value.
bool IsStandIn(absl::string_view value) {
  if (IsAmong(value[0], "<[{(") || absl::StartsWith(value, "***") || absl::StartsWith(value, "%("))
    return true;
  if (value[0] == '$')
    return value.size() == 1 || IsAmong(value[1], "{(") ||
           (Skip(value, 1, IsKeyByte) == value.size() && CountChanges(value) < 2);
  return IsAnyOf(value, {"none", "null", "true", "false", "undefined", "string", "required",
                         "optional", "redacted", "password"});
}

// `is_literal` is false where the value may be an expression in code, or the next word of prose.
bool IsSecret(Secrecy secrecy, absl::string_view value, bool is_literal) {
  if (value.size() < 4 || IsStandIn(value)) return false;
  const bool is_number = Skip(value, 0, absl::ascii_isdigit) == value.size();
  const bool has_symbol =
      std::ranges::any_of(value, [](char byte) { return IsAmong(byte, "!@#%^+~"); });
  const bool is_generated = HasDigit(value) ? CountChanges(value) >= 3 : CountChanges(value) >= 6;
  if (secrecy == Secrecy::kPassword)
    return is_literal || (value.size() >= 6 && (HasDigit(value) || has_symbol));
  if (std::ranges::any_of(value, IsBlank)) return false;
  if (secrecy == Secrecy::kPossible) return value.size() >= 16 && is_generated;
  if (is_number) return value.size() >= 12;
  return value.size() >= 8 &&
         (is_literal || is_generated || (value.size() >= 12 && HasDigit(value)));
}

// Finds credentials in one pass. Each step starts at a word and returns where to go on.
class Finder {
 public:
  explicit Finder(absl::string_view text) : text_(text) {}

  std::vector<Credential> Find() && {
    for (size_t at = 0; at < text_.size();) {
      if (text_[at] == '\\' && IsAmong(At(at + 1), "nrt")) {
        at += 2;
      } else if (!absl::ascii_isalnum(text_[at])) {
        ++at;
      } else {
        const size_t end = Skip(text_, at, absl::ascii_isalnum);
        at = std::max(end, ReadWord(at, end));
      }
    }
    return std::move(found_);
  }

 private:
  char At(size_t at) const { return at < text_.size() ? text_[at] : '\n'; }
  absl::string_view From(size_t at) const { return absl::ClippedSubstr(text_, at); }
  absl::string_view Between(size_t begin, size_t end) const {
    return text_.substr(begin, end - begin);
  }

  size_t Add(size_t begin, size_t end) {
    if (!found_.empty() && begin <= found_.back().end) {
      found_.back().end = std::max(found_.back().end, end);
    } else {
      found_.push_back({begin, end});
    }
    return end;
  }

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
    if (At(end) == ' ' && absl::EqualsIgnoreCase(word, "bearer")) return ReadAuthorization(begin);
    if (!IsAmong(At(end), "=:\"'\\ \t") || !IsAmong(word.back() | 0x20, "ndethy")) return 0;
    size_t name = begin;
    while (name > 0 && begin - name < 64 && IsKeyByte(text_[name - 1])) --name;
    // As in "/etc/passwd:12:".
    if (name > 0 && text_[name - 1] == '/' && At(end) == ':') return 0;
    return ReadAssignment(Between(name, end), end);
  }

  size_t ReadWebToken(size_t begin) {
    const size_t dot = no_web_token_before_ = Skip(text_, begin, IsKeyByte);
    if (dot - begin < 11 || At(dot) != '.') return 0;
    size_t end = Skip(text_, dot, IsDottedKeyByte);
    while (end > dot && text_[end - 1] == '.') --end;
    return end - dot > 8 ? Add(begin, end) : 0;
  }

  // The password in "user:password@host".
  size_t ReadUrl(size_t begin) {
    const size_t end = Skip(text_, begin, [](char byte) { return !IsAmong(byte, "/ \t\n\"<>\\"); });
    const absl::string_view authority = Between(begin, end);
    const size_t colon = authority.find(':');
    const size_t at_sign = authority.rfind('@');
    if (at_sign == absl::string_view::npos || colon >= at_sign || colon + 1 == at_sign) return 0;
    // The user may be a key, as in "ghp_…:x-oauth-basic@".
    if (const size_t length = KeyLength(authority)) Add(begin, begin + length);
    if (IsStandIn(Between(begin + colon + 1, begin + at_sign))) return 0;
    return Add(begin + colon + 1, begin + at_sign);
  }

  size_t ReadAuthorization(size_t begin) {
    size_t end = Skip(text_, begin, IsTokenByte);
    const absl::string_view scheme = Between(begin, end);
    const bool has_scheme =
        IsAnyOf(scheme, {"bearer", "basic", "token", "bot", "apikey", "negotiate", "ntlm"});
    if (has_scheme) {
      begin = Skip(text_, end, IsBlank);
      end = Skip(text_, begin, IsTokenByte);
    }
    const absl::string_view value = Between(begin, end);
    if (value.size() < 8 || At(end) == '(') return 0;
    const bool is_prose = value.size() < 20 && CountChanges(value) < 2 && !HasDigit(value);
    return (has_scheme ? !is_prose : IsSecret(Secrecy::kPossible, value, false)) ? Add(begin, end)
                                                                                 : 0;
  }

  // The end of a quote mark at `at`, with the backslashes that escape it, or `at`.
  size_t SkipQuote(size_t at) const {
    size_t mark = at;
    while (mark < at + 7 && At(mark) == '\\') ++mark;
    return IsQuote(At(mark)) ? mark + 1 : at;
  }

  // NAME=value, name: value, "name": "value", name = 'value' or --name value.
  size_t ReadAssignment(absl::string_view name, size_t name_end) {
    const size_t sign = Skip(text_, SkipQuote(name_end), IsBlank);
    size_t sign_end = sign;
    if (IsAmong(At(sign), "=:")) {
      if (At(sign) == At(sign + 1)) return 0;
      sign_end += IsAmong(At(sign + 1), "=>") ? 2 : 1;
    } else if (!absl::StartsWith(name, "--") || sign != name_end + 1 || At(sign) == '-') {
      return 0;
    }
    Secrecy secrecy = SecrecyOf(name);
    if (secrecy == Secrecy::kNone) return 0;
    const size_t quote = Skip(text_, sign_end, IsBlank);
    const bool is_tight = At(name_end) == '=' && quote == name_end + 1;
    if (secrecy == Secrecy::kPossible && is_tight && absl::EndsWith(name, "_KEY"))
      secrecy = Secrecy::kCertain;
    const size_t begin = SkipQuote(quote);
    // A value that was found harmless is not read again from the middle.
    if (begin < no_value_before_) return 0;
    if (secrecy == Secrecy::kAuthorization) {
      no_value_before_ = Skip(text_, begin, IsTokenByte);
      return ReadAuthorization(begin);
    }
    if (absl::StartsWith(From(begin), "-----")) return 0;
    if (begin > quote) {
      const size_t end = QuotedEnd(begin, Between(quote, begin));
      return IsSecret(secrecy, Between(begin, end), secrecy != Secrecy::kPossible) ? Add(begin, end)
                                                                                   : 0;
    }
    const size_t end = Skip(text_, begin, [secrecy](char byte) {
      return !IsAmong(byte, " \t\n\"'`\\,;()[]{}<>") &&
             (byte != '&' || secrecy == Secrecy::kPassword);
    });
    const absl::string_view value = Between(begin, end);
    const bool is_variable = std::ranges::none_of(name, absl::ascii_islower);
    const bool is_argument = IsAmong(At(end), ",)") || SecrecyOf(value) != Secrecy::kNone;
    const bool is_literal =
        is_tight && (is_variable || (secrecy == Secrecy::kPassword && !is_argument));
    const bool is_call = IsAmong(At(end), "([<") && Skip(value, 0, IsDottedKeyByte) == value.size();
    if (!is_call && IsSecret(secrecy, value, is_literal)) return Add(begin, end);
    if (value.size() > 256) no_value_before_ = end;
    return 0;
  }

  // Where the string that `quote` opened ends, or its line does.
  size_t QuotedEnd(size_t at, absl::string_view quote) const {
    while (At(at) != '\n' && !absl::StartsWith(From(at), quote) && At(at) != quote.back()) {
      at += At(at) == '\\' && IsAmong(At(at + 1), "\\\"'") ? 2 : 1;
    }
    return at;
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
    for (at = body_end; at < text_.size() && at - body_end < kMostOtherBytes;) {
      if (absl::StartsWith(From(at), "-----")) break;
      if (!IsBase64Byte(text_[at])) {
        at += text_[at] == '\\' && IsAmong(At(at + 1), "nr") ? 2 : 1;
        continue;
      }
      const size_t begin = at;
      at = Skip(text_, at, IsBase64Byte);
      while (At(at) == '\\' && At(at + 1) == '/') at = Skip(text_, at + 1, IsBase64Byte);
      const bool ends_line =
          IsAmong(At(Skip(text_, at, IsBlank)), "\n\\\"'") || absl::StartsWith(From(at), " -----");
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

  const absl::string_view text_;
  std::vector<Credential> found_;
  // These keep a long word from being read once for each of its parts.
  size_t no_web_token_before_ = 0;
  size_t no_value_before_ = 0;
};

}  // namespace

std::vector<Credential> FindCredentials(absl::string_view text) { return Finder(text).Find(); }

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
