#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "supervisor/canary/corpus/recipe.h"

namespace perch {
namespace {

constexpr uint64_t kBuiltInSeed = 1;

constexpr std::array kNouns = {"account", "auction",  "basket", "bundle",  "carrier",  "catalog",
                               "coupon",  "customer", "depot",  "invoice", "label",    "ledger",
                               "order",   "pallet",   "parcel", "payment", "price",    "product",
                               "quote",   "receipt",  "refund", "region",  "route",    "shipment",
                               "stock",   "supplier", "tariff", "ticket",  "transfer", "voucher"};
constexpr std::array kVerbs = {"load",  "save", "list", "find",   "merge",  "split",  "count",
                               "fetch", "sort", "sync", "update", "render", "export", "archive"};
constexpr std::array kPeople = {"amara", "bjorn", "chen", "dalia", "emeka", "farid", "greta"};

using TextPair = std::pair<absl::string_view, absl::string_view>;

TextPair CutAt(absl::string_view text, absl::string_view separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

uint64_t NumberIn(absl::string_view digits) {
  uint64_t number = 0;
  PERCH_CHECK(absl::SimpleAtoi(digits, &number));
  return number;
}

// Draws in the order of the pattern's text, so nothing depends on the order in which a compiler
// evaluates arguments, or on a standard library's distributions.
class ScenarioWriter {
 public:
  // The name is part of the seed, so that a new recipe changes no other scenario.
  ScenarioWriter(const Recipe& recipe, uint64_t seed) : recipe_(recipe), state_(seed) {
    for (const char letter : recipe.name) state_ = state_ * 131 + letter;
  }

  Scenario Write() && {
    for (const Passage& passage : recipe_.passages) {
      for (int copy = 0; copy < passage.copies; ++copy) {
        ++copies_;
        const std::string_view pattern = passage.patterns[Below(passage.patterns.size())];
        Print({pattern.data(), pattern.size()});
      }
    }
    scenario_.name = recipe_.name;
    scenario_.ending = recipe_.ending;
    scenario_.exact_required = scenario_.facts.empty();
    return std::move(scenario_);
  }

 private:
  // SplitMix64.
  uint64_t Below(uint64_t limit) {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return (bits ^ (bits >> 31)) % limit;
  }

  void Print(absl::string_view pattern) {
    while (!pattern.empty()) {
      const auto [plain, marked] = CutAt(pattern, "«");
      const auto [fact, rest] = CutAt(marked, "»");
      scenario_.output += Expand(plain);
      if (!fact.empty()) scenario_.output += scenario_.facts.emplace_back(Expand(fact));
      pattern = rest;
    }
  }

  std::string Expand(absl::string_view pattern) {
    std::string text;
    bool is_field = false;
    for (const absl::string_view piece : absl::StrSplit(pattern, '`')) {
      text += is_field ? Field(piece) : std::string(piece);
      is_field = !is_field;
    }
    return text;
  }

  std::string Field(absl::string_view field) {
    if (absl::StrContains(field, '=') && field[1] == '=') {
      return remembered_[field[0]] = Field(field.substr(2));
    }
    if (absl::StrContains(field, '|')) {
      const std::vector<std::string> choices = absl::StrSplit(field, '|');
      return choices[Below(choices.size())];
    }
    if (const auto [inner, width] = CutAt(field, ":"); !width.empty()) {
      std::string text = Field(inner);
      text.resize(std::max<size_t>(text.size(), NumberIn(width)), ' ');
      return text;
    }
    if (const auto [low, high] = CutAt(field, "-"); !high.empty()) {
      const uint64_t number = NumberIn(low) + Below(NumberIn(high) - NumberIn(low) + 1);
      return absl::StrFormat("%0*d", static_cast<int>(low.size()), number);
    }
    if (const auto [kind, length] = CutAt(field, " "); !length.empty()) {
      return Noise(kind, NumberIn(length));
    }
    if (absl::ConsumePrefix(&field, "n+")) return absl::StrCat(copies_ + NumberIn(field));
    return Named(field);
  }

  std::string Named(absl::string_view name) {
    if (absl::ascii_isupper(name[0])) {
      std::string word = Named(absl::AsciiStrToLower(name));
      word[0] = absl::ascii_toupper(word[0]);
      return word;
    }
    if (name == "noun") return OneOf(kNouns);
    if (name == "verb") return OneOf(kVerbs);
    if (name == "person") return OneOf(kPeople);
    if (name == "n") return absl::StrCat(copies_);
    if (name == "ms") return absl::StrFormat("%03d", milliseconds_ % 1000);
    if (name == "time") {
      milliseconds_ += 1 + Below(1500);
      const uint64_t seconds = milliseconds_ / 1000;
      return absl::StrFormat("%02d:%02d:%02d", 9 + seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    PERCH_CHECK(name.size() == 1 && remembered_.contains(name[0]));
    return remembered_[name[0]];
  }

  std::string OneOf(std::span<const char* const> words) { return words[Below(words.size())]; }

  std::string Noise(absl::string_view kind, size_t length) {
    constexpr absl::string_view kDigits =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+/";
    PERCH_CHECK(kind == "bytes" || kind == "hex" || kind == "base64");
    std::string text(length, '\0');
    for (char& byte : text) {
      byte =
          kind == "bytes" ? static_cast<char>(Below(256)) : kDigits[Below(kind == "hex" ? 16 : 64)];
    }
    return text;
  }

  const Recipe& recipe_;
  uint64_t state_;
  uint64_t copies_ = 0;
  uint64_t milliseconds_ = 0;
  std::map<char, std::string> remembered_;
  Scenario scenario_;
};

}  // namespace

std::vector<Scenario> GenerateScenarios(uint64_t seed) {
  std::vector<Scenario> scenarios;
  for (const auto recipes : {DataRecipes, SourceRecipes, RunRecipes}) {
    for (const Recipe& recipe : recipes())
      scenarios.push_back(ScenarioWriter(recipe, seed).Write());
  }
  return scenarios;
}

std::vector<Scenario> BuiltInScenarios() { return GenerateScenarios(kBuiltInSeed); }

}  // namespace perch
