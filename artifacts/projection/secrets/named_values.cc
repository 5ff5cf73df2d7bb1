#include "artifacts/projection/secrets/named_values.h"

namespace perch::secrets {
namespace {

// No look around a name goes further, so that the search takes linear time.
constexpr size_t kNearBytes = 256;

bool EndsBareValue(char byte) { return IsAmong(byte, " \t\n\"'`\\,;()[]{}<>"); }

absl::string_view LastLine(absl::string_view text) { return text.substr(text.rfind('\n') + 1); }

absl::string_view FirstLine(absl::string_view text) { return text.substr(0, text.find('\n')); }

}  // namespace

size_t NamedValues::ReadAfter(size_t word_begin, size_t word_end) {
  size_t begin = word_begin;
  while (word_begin - begin < 64 && IsKeyByte(scan_.At(begin - 1))) --begin;
  const char next = scan_.At(word_end);
  // As in "/etc/passwd:12:".
  if (!IsAmong(next, "=:\"'\\ \t\n,>") || (scan_.At(begin - 1) == '/' && next == ':')) return 0;
  const absl::string_view text = scan_.Between(begin, word_end);
  const Name name{text, SecrecyOf(text), begin, word_end};
  if (name.secrecy == Secrecy::kNone) return 0;
  if (const size_t sign_end = SignEnd(word_end)) return ReadValue(name, sign_end);
  if (absl::StartsWith(text, "--") && IsBlank(next) && !IsAmong(scan_.At(word_end + 1), "- \t")) {
    return ReadValue(name, word_end + 1);
  }
  if (next == '>') return ReadElement(name);
  if (const size_t end = ReadPairedValue(name)) return end;
  return ReadNetrcPassword(name);
}

// The end of the "=", ":", ":=" or "=>" that follows a name, or 0.
size_t NamedValues::SignEnd(size_t name_end) const {
  const size_t sign = Skip(scan_.text(), scan_.SkipQuote(name_end), IsBlank);
  if (!IsAmong(scan_.At(sign), "=:") || scan_.At(sign) == scan_.At(sign + 1)) return 0;
  return sign + (IsAmong(scan_.At(sign + 1), "=>") ? 2 : 1);
}

// Moves from the type to the quote in `name: type = "value"`.
size_t NamedValues::SkipAnnotation(size_t at) const {
  const absl::string_view near = scan_.From(at).substr(0, 64);
  const size_t sign =
      Skip(near, 0, [](char byte) { return IsDottedKeyByte(byte) || IsAmong(byte, "[]<>|&? "); });
  const bool assigns =
      sign > 0 && near[sign - 1] == ' ' && absl::StartsWith(near.substr(sign), "= ");
  return assigns && scan_.SkipQuote(at + sign + 2) > at + sign + 2 ? at + sign + 2 : at;
}

size_t NamedValues::ReadValue(Name name, size_t sign_end) {
  const bool has_colon = scan_.At(sign_end - 1) == ':';
  size_t quote = Skip(scan_.text(), sign_end, IsBlank);
  const bool is_tight = scan_.At(name.end) == '=' && quote == name.end + 1;
  if (name.secrecy == Secrecy::kPossible && is_tight && absl::EndsWith(name.text, "_KEY")) {
    name.secrecy = Secrecy::kCertain;
  }
  if (has_colon) quote = SkipAnnotation(quote);
  const size_t begin = scan_.SkipQuote(quote);
  if (begin < no_value_before_) return 0;
  if (name.secrecy == Secrecy::kAuthorization) {
    no_value_before_ = Skip(scan_.text(), begin, IsTokenByte);
    return ReadAuthorization(begin);
  }
  if (name.secrecy == Secrecy::kCookie) return ReadCookies(begin);
  if (absl::StartsWith(scan_.From(begin), "-----")) return 0;
  if (begin > quote) {
    const size_t end = scan_.QuotedEnd(begin, scan_.Between(quote, begin));
    return IsSecret(name.secrecy, scan_.Between(begin, end), true) ? scan_.Add(begin, end) : 0;
  }
  if (has_colon && IsAmong(scan_.At(begin), "|>")) return ReadBlock(name, begin);
  if (has_colon && begin > sign_end && name.secrecy == Secrecy::kPassword) {
    if (const size_t end = ReadPlainScalar(name, begin)) return end;
  }
  return ReadBareValue(name, begin, is_tight);
}

size_t NamedValues::ReadBareValue(const Name& name, size_t begin, bool is_tight) {
  const bool is_password = name.secrecy == Secrecy::kPassword;
  size_t end = Skip(scan_.text(), begin, [is_password](char byte) {
    return !EndsBareValue(byte) && (byte != '&' || is_password);
  });
  const bool is_setting = is_tight && name.is_variable();
  const bool is_call =
      IsAmong(scan_.At(end), "([<") && Skip(scan_.text(), begin, IsDottedKeyByte) >= end;
  const size_t first_end = end;
  if (end > begin && (is_setting || (is_password && !is_call))) end = PastPunctuation(end, name);
  const absl::string_view value = scan_.Between(begin, end);
  const bool is_argument = IsAmong(scan_.At(end), ",)") || SecrecyOf(value) != Secrecy::kNone;
  const bool is_literal = is_setting || (is_tight && is_password && !is_argument);
  if ((!is_call || end > first_end) && IsSecret(name.secrecy, value, is_literal))
    return scan_.Add(begin, end);
  if (value.size() > kNearBytes) no_value_before_ = end;
  return 0;
}

// Punctuation is part of a password, unless it ends the word or another setting follows it.
size_t NamedValues::PastPunctuation(size_t end, const Name& name) const {
  while (true) {
    const size_t next =
        Skip(scan_.text(), end, [](char byte) { return IsAmong(byte, ",;()[]{}<>"); });
    const bool goes_on =
        absl::ascii_isalnum(scan_.At(next)) || IsAmong(scan_.At(next), "!@#$%^*+~_");
    if (next == end || !goes_on) return end;
    // A connection string has names such as "User Id".
    const bool may_have_blanks = scan_.At(end) == ';' && !name.is_variable();
    const absl::string_view near = scan_.From(next).substr(0, 32);
    const size_t sign = Skip(
        near, 0, [=](char byte) { return IsKeyByte(byte) || (may_have_blanks && byte == ' '); });
    if (scan_.At(next + sign) == '=' && !IsAmong(scan_.At(next + sign + 1), "= \n")) return end;
    end = Skip(scan_.text(), next, [](char byte) { return !EndsBareValue(byte); });
  }
}

// YAML's `password: any words`, which runs to the end of its line. Code and prose have this form
// too.
size_t NamedValues::ReadPlainScalar(const Name& name, size_t begin) {
  absl::string_view value = FirstLine(scan_.From(begin).substr(0, kNearBytes));
  if (value.size() == kNearBytes) return 0;
  value = absl::StripTrailingAsciiWhitespace(
      value.substr(0, std::min(value.find(" #"), value.find("\\n"))));
  if (value.empty() || IsAmong(value.back(), ",;({[.:\"'\\")) return 0;
  const absl::string_view before =
      absl::StripAsciiWhitespace(LastLine(scan_.Before(name.begin, kNearBytes)));
  const bool starts_line =
      std::ranges::all_of(before, [](char byte) { return IsAmong(byte, "-+ "); }) ||
      absl::EndsWith(before, "\\n");
  const absl::string_view word_before = before.substr(before.rfind(' ') + 1);
  const bool is_prose = std::ranges::any_of(value, IsBlank)
                            ? !starts_line || absl::ascii_isupper(value[0])
                            : !starts_line && !name.is_variable() &&
                                  std::ranges::all_of(word_before, absl::ascii_isalpha);
  const bool is_code =
      IsAmong(value.back(), ")]}>") || absl::StrContains(value, " = ") ||
      absl::StrContains(value, " | ") || absl::StrContains(value, ", ") ||
      (SecrecyOf(value) != Secrecy::kNone && std::ranges::any_of(value, [](char byte) {
         return byte == '.' || absl::ascii_isupper(byte);
       }));
  if (is_prose || is_code || !IsSecret(name.secrecy, value, true)) return 0;
  return scan_.Add(begin, begin + value.size());
}

// YAML's `name: |`, and the lines that are indented below it.
size_t NamedValues::ReadBlock(const Name& name, size_t indicator) {
  size_t at = Skip(scan_.text(), indicator + 1, [](char byte) { return IsAmong(byte, "+- "); });
  if (name.secrecy != Secrecy::kPassword && name.secrecy != Secrecy::kCertain) return 0;
  const size_t column = LastLine(scan_.Before(name.begin, kNearBytes)).size();
  size_t found = 0;
  while (at < scan_.text().size() && scan_.At(at) == '\n') {
    const size_t begin = Skip(scan_.text(), at + 1, IsBlank);
    const absl::string_view line = FirstLine(scan_.From(begin));
    // A private key has its own rule.
    if (line.empty() || begin - (at + 1) <= column || IsStandIn(line) ||
        absl::StartsWith(line, "-----"))
      break;
    found = at = scan_.Add(begin, begin + line.size());
  }
  return found;
}

size_t NamedValues::ReadCookies(size_t begin) {
  const auto in_value = [](char byte) { return !IsAmong(byte, " \t\n\"'\\;,"); };
  size_t found = 0;
  for (size_t at = begin;;) {
    const size_t sign = Skip(scan_.text(), at, IsDottedKeyByte);
    size_t end = sign;
    if (sign > at && scan_.At(sign) == '=') {
      end = Skip(scan_.text(), sign + 1, in_value);
      const absl::string_view value = scan_.Between(sign + 1, end);
      if (!IsAnyOf(scan_.Between(at, sign), {"path", "domain", "expires", "max-age"}) &&
          IsSecret(Secrecy::kCertain, value, false)) {
        found = scan_.Add(sign + 1, end);
      }
    }
    no_value_before_ = end;
    if (end == at || scan_.At(end) != ';') return found;
    at = Skip(scan_.text(), end + 1, IsBlank);
  }
}

// <name>value</name>
size_t NamedValues::ReadElement(const Name& name) {
  const size_t begin = name.end + 1;
  const absl::string_view near = scan_.From(begin).substr(0, 16 * kNearBytes);
  if (scan_.At(name.begin - 1) != '<') return 0;
  const size_t end = begin + Skip(near, 0, [](char byte) { return byte != '<' && byte != '\n'; });
  const bool is_secret = absl::StartsWith(scan_.From(end), "</") &&
                         IsSecret(name.secrecy, scan_.Between(begin, end), true);
  return is_secret ? scan_.Add(begin, end) : 0;
}

// As in a container's environment: `name: NAME` and then `value: ...`.
size_t NamedValues::ReadPairedValue(Name name) {
  size_t at = name.end;
  while (at < name.end + kNearBytes && at < scan_.text().size() &&
         IsAmong(scan_.At(at), " \t\n\"',\\+")) {
    at += scan_.At(at) == '\\' && scan_.At(at + 1) == 'n' ? 2 : 1;
  }
  constexpr absl::string_view kValue = "value";
  if (!absl::StartsWithIgnoreCase(scan_.From(at), kValue)) return 0;
  name.begin = at;
  name.end = at + kValue.size();
  const size_t sign_end = SignEnd(name.end);
  return sign_end == 0 ? 0 : ReadValue(name, sign_end);
}

// machine HOST login USER password VALUE
size_t NamedValues::ReadNetrcPassword(const Name& name) {
  if (name.text != "password") return 0;
  absl::string_view before =
      absl::StripTrailingAsciiWhitespace(scan_.Before(name.begin, kNearBytes));
  before = absl::StripTrailingAsciiWhitespace(before.substr(0, before.find_last_of(" \t\n") + 1));
  if (!absl::EndsWith(before, "login") ||
      !(absl::StrContains(before, "machine ") || absl::StrContains(before, "default")))
    return 0;
  const size_t begin = Skip(scan_.text(), name.end, IsBlank);
  const size_t end =
      Skip(scan_.text(), begin, [](char byte) { return !absl::ascii_isspace(byte); });
  return IsSecret(name.secrecy, scan_.Between(begin, end), true) ? scan_.Add(begin, end) : 0;
}

size_t NamedValues::ReadAuthorization(size_t begin) {
  size_t end = Skip(scan_.text(), begin, IsTokenByte);
  const absl::string_view scheme = scan_.Between(begin, end);
  const bool has_scheme =
      IsAnyOf(scheme, {"bearer", "basic", "token", "bot", "apikey", "negotiate", "ntlm"});
  if (has_scheme) {
    begin = Skip(scan_.text(), end, IsBlank);
    end = Skip(scan_.text(), begin, IsTokenByte);
  }
  const absl::string_view value = scan_.Between(begin, end);
  if (value.size() < 8 || scan_.At(end) == '(') return 0;
  const bool is_prose = value.size() < 20 && CountChanges(value) < 2 && !HasDigit(value);
  const bool is_secret = has_scheme ? !is_prose : IsSecret(Secrecy::kPossible, value, false);
  return is_secret ? scan_.Add(begin, end) : 0;
}

}  // namespace perch::secrets
