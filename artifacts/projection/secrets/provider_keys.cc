#include "artifacts/projection/secrets/provider_keys.h"

#include "artifacts/projection/secrets/words.h"

namespace perch::secrets {
namespace {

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
    {"perchkey_", 40},
    {"pypi-Ag", 30},
    {"hf_", 30, true},
};

bool ReadsAsWords(absl::string_view text) {
  const bool has_separator =
      std::ranges::any_of(text, [](char byte) { return IsAmong(byte, "-_"); });
  return has_separator && CountChanges(text) < 5 && !HasDigit(text.substr(text.size() - 8));
}

}  // namespace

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

}  // namespace perch::secrets
