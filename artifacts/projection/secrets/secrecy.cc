#include "artifacts/projection/secrets/secrecy.h"

#include <cstdint>

#include "artifacts/projection/secrets/words.h"

namespace perch::secrets {
namespace {

// The last three letters, in lower case.
constexpr uint32_t Ending(const char* end) {
  return (end[-3] << 16 | end[-2] << 8 | end[-1]) | 0x202020;
}

template <size_t Size>
constexpr uint32_t EndingOf(const char (&word)[Size]) {
  return Ending(word + Size - 1);
}

}  // namespace

bool MayEndSecretName(absl::string_view word) {
  if (word.size() < 3) return false;
  switch (Ending(word.data() + word.size())) {
    case EndingOf("authorization"):
      return word.size() >= 13;
    // Also "secret_key_base".
    case EndingOf("passphrase"):
    case EndingOf("password"):
    case EndingOf("passwd"):
    case EndingOf("pwd"):
    case EndingOf("pass"):
    case EndingOf("secret"):
    case EndingOf("auth"):
    case EndingOf("key"):
    case EndingOf("data"):
    case EndingOf("token"):
    case EndingOf("cookie"):
    case EndingOf("sig"):
    case EndingOf("signature"):
      return true;
    default:
      return false;
  }
}

Secrecy SecrecyOf(absl::string_view name) {
  if (EndsWithAny(name, {"authorization"})) return Secrecy::kAuthorization;
  if (EndsWithAny(name, {"password", "passwd", "passphrase", "_pwd"}) ||
      absl::EndsWith(name, "_PASS")) {
    return Secrecy::kPassword;
  }
  if (EndsWithAny(name, {"cookie"})) return Secrecy::kCookie;
  if (EndsWithAny(name, {"_pass", "-pass", "-signature"}) || name == "auth" || name == "sig") {
    return Secrecy::kLikely;
  }
  if (EndsWithAny(name, {"key-data", "key_data"})) name.remove_suffix(5);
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

bool IsStandIn(absl::string_view value) {
  if (IsAmong(value[0], "<[{(") || absl::StartsWith(value, "***") || absl::StartsWith(value, "%("))
    return true;
  if (value[0] == '$')
    return value.size() == 1 || IsAmong(value[1], "{(") ||
           (Skip(value, 1, IsKeyByte) == value.size() && CountChanges(value) < 2);
  return IsAnyOf(value,
                 {"none", "null", "true", "false", "undefined", "string", "required", "optional",
                  "redacted", "password", "bytes", "text", "bool", "boolean", "secretstr"});
}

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
  if (secrecy == Secrecy::kLikely) return value.size() >= 8 && is_generated;
  if (is_number) return value.size() >= 12;
  return value.size() >= 8 &&
         (is_literal || is_generated || (value.size() >= 12 && HasDigit(value)));
}

}  // namespace perch::secrets
