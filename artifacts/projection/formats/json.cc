// JSON, pretty or minified, and JSON Lines.

#include <array>
#include <functional>
#include <string>
#include <utility>

#include "artifacts/projection/formats/escaped_text.h"
#include "artifacts/projection/formats/json_scanner.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/projectors.h"
#include "artifacts/projection/formats/records.h"

namespace perch::formats {
namespace {

using Type = JsonToken::Type;

constexpr Key kNoKey;
constexpr int kMaxNesting = 2;
constexpr size_t kMaxLongValues = 16;
// A program may print a few warnings before its JSON.
constexpr size_t kMaxLeadingLines = 5;

// Of a string or a literal.
ValueType TypeOf(const JsonToken& token) {
  if (token.type == Type::kString) return ValueType::kString;
  const char first = token.text[0];
  if (first <= '9') return ValueType::kNumber;
  return first == 't' || first == 'f' ? ValueType::kBoolean : ValueType::kNull;
}

class JsonProjector final : public Projector {
 public:
  JsonProjector(absl::string_view format, int nesting) : format_(format), nesting_(nesting) {}

  absl::string_view format() const override { return format_; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    records_.Start(window, picks);
    scanner_.Feed(window.raw);
    if (window.offset != std::exchange(next_offset_, window.offset + window.raw.size()))
      Resume(window);
    key_begin_ = 0;
    while (true) {
      // Assigning to one variable instead would copy each token, which costs more than reading it.
      const JsonToken token = scanner_.Next();
      if (token.type == Type::kEnd) break;
      Take(token, window, picks);
      if (records_.too_deep() > 0 && token.type != Type::kKey)
        scanner_.SkipBrackets(records_.too_deep());
    }
    std::vector<Records::LongValue> long_values = records_.Finish();
    if (nesting_ == kMaxNesting) return;
    std::ranges::stable_sort(long_values, std::greater<>(), &Records::LongValue::weight);
    long_values.resize(std::min(long_values.size(), kMaxLongValues));
    for (const Records::LongValue& value : long_values) {
      ProjectEscapedText(window, value.text, value.weight, nesting_ + 1, picks);
    }
  }

 private:
  struct KnownKey {
    std::string name;
    Key key;
  };

  // After a part of the text was skipped, only a line's start or an object's is a sure footing.
  void Resume(const Window& window) {
    const size_t start = window.lines.size() > 1 ? 0 : window.raw.find("{\"");
    if (start == absl::string_view::npos) return;
    scanner_.Restart(start);
    key_ = &kNoKey;
    while (records_.depth() > 0) records_.Close(0);
  }

  void Take(const JsonToken& token, const Window& window, std::vector<Pick>& picks) {
    const size_t begin = key_ != &kNoKey ? key_begin_ : token.begin;
    switch (token.type) {
      case Type::kKey:
        key_ = &NameKey(token.text);
        key_begin_ = token.begin;
        return;
      case Type::kOpenObject:
      case Type::kOpenList:
        // The line before was cut short.
        while (token.starts_afresh && records_.depth() > 0) records_.Close(token.begin);
        records_.Open(token.type == Type::kOpenList ? Records::Kind::kList : Records::Kind::kObject,
                      *key_, begin, token.end);
        break;
      case Type::kClose:
        records_.Close(token.end);
        break;
      case Type::kStray:
        // Text among JSON is often the reason that it stops.
        if (const float value = Fading(strays_++, 4); value > 0.01F) {
          PickBytes(window, token.begin, std::min(token.end + 1, token.begin + 300),
                    SoundsAlarming(token.text) ? 2 * value : value / 2, picks);
        }
        break;
      default:
        records_.Add(*key_, token.text, begin, token.end, TypeOf(token));
    }
    key_ = &kNoKey;
  }

  // Keys recur in the same order, so the one that followed the last key before is tried first.
  const Key& NameKey(absl::string_view name) {
    KnownKey& guess = successors_[(last_key_ >> 1) % successors_.size()];
    if (guess.key.hash == 0 || !std::ranges::equal(guess.name, name)) {
      guess.name.assign(name.data(), std::min<size_t>(name.size(), 64));
      guess.key = Key::Named(name);
    }
    last_key_ = guess.key.hash;
    return guess.key;
  }

  const absl::string_view format_;
  const int nesting_;
  JsonScanner scanner_;
  Records records_;
  std::array<KnownKey, 1024> successors_;
  uint32_t last_key_ = 0;
  // Of the member whose value comes next.
  const Key* key_ = &kNoKey;
  size_t key_begin_ = 0;
  size_t strays_ = 0;
  uint64_t next_offset_ = 0;
};

bool OpensJson(absl::string_view line) { return StartsWithAny(Trim(line), {"{", "["}); }

}  // namespace

std::unique_ptr<Projector> RecogniseJson(const Specimen& specimen) {
  const auto& lines = specimen.lines;
  if (std::none_of(lines.begin(), lines.begin() + std::min(lines.size(), kMaxLeadingLines),
                   OpensJson)) {
    return nullptr;
  }
  const absl::string_view raw = specimen.window.raw;
  JsonScanner scanner;
  scanner.Feed(raw);
  size_t stray_bytes = 0;
  size_t stray_lines = 0;
  size_t documents = 0;
  while (true) {
    const JsonToken token = scanner.Next();
    if (token.type == Type::kEnd) break;
    if (token.starts_afresh) ++documents;
    if (token.type != Type::kStray) continue;
    stray_bytes += token.text.size();
    // More than a few lines of other output need the ranker.
    if (stray_bytes * 10 > raw.size() || ++stray_lines > 12 + raw.size() / 50000) return nullptr;
  }
  const bool is_mcp = ContainsAny(raw.substr(0, 200), {"\"jsonrpc\"", "{\"content\":"});
  return std::make_unique<JsonProjector>(documents > 1 ? "jsonl" : (is_mcp ? "mcp" : "json"),
                                         specimen.nesting);
}

}  // namespace perch::formats
