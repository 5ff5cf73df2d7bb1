#include "routing/wire/json.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"

namespace perch {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr int kMaxDepth = 200;
constexpr size_t kMaxValues = 1'000'000;
// A parser keeps buffers for the largest text that it has seen.
constexpr size_t kMaxKeptCapacity = 2 << 20;

bool HasEscape(absl::string_view word) { return absl::StrContains(word, '\\'); }

// `word` lies in a padded text, just after its opening quote.
std::optional<std::string> Unescape(absl::string_view word) {
  static const ondemand::parser* const kParser = [] {
    auto* parser = new ondemand::parser;
    PERCH_CHECK(parser->allocate(1) == simdjson::SUCCESS);
    return parser;
  }();
  std::string text(word.size() + simdjson::SIMDJSON_PADDING, '\0');
  auto* end = reinterpret_cast<uint8_t*>(text.data());
  const ondemand::raw_json_string raw(reinterpret_cast<const uint8_t*>(word.data()));
  std::string_view decoded;
  if (kParser->unescape(raw, end).get(decoded) != simdjson::SUCCESS) return std::nullopt;
  text.resize(decoded.size());
  return text;
}

const char* SkipBlanks(const char* position) {
  while (absl::ascii_isspace(*position)) ++position;
  return position;
}

}  // namespace

// Records where simdjson finds each value. It leaves scalars unread.
class JsonDocument::Reader {
 public:
  explicit Reader(JsonDocument& document) : document_(document), nodes_(document.nodes_) {}

  bool Read(ondemand::parser& parser) {
    const std::string& text = document_.text_;
    ondemand::document document;
    ondemand::value root;
    return parser.iterate(text.data(), text.size(), text.capacity()).get(document) == kOk &&
           document.get_value().get(root) == kOk && Add("", root, 0) && nodes_[0].raw[0] == '{' &&
           SkipBlanks(nodes_[0].raw.end()) == text.data() + text.size();
  }

 private:
  static constexpr auto kOk = simdjson::SUCCESS;

  bool Add(absl::string_view key, ondemand::value& value, int depth) {
    const std::string_view token = value.raw_json_token();
    const absl::string_view raw = absl::StripTrailingAsciiWhitespace({token.data(), token.size()});
    if (raw.empty() || absl::StrContains("]},:", raw[0])) return false;
    if (depth > kMaxDepth || nodes_.size() == kMaxValues) return false;
    const size_t index = nodes_.size();
    nodes_.push_back({key, raw});
    if (raw[0] != '{' && raw[0] != '[') return true;

    const char* end = raw.data() + 1;
    if (!(raw[0] == '{' ? AddMembers(value, depth, end) : AddItems(value, depth, end)))
      return false;
    nodes_[index].raw = absl::string_view(raw.data(), SkipBlanks(end) + 1 - raw.data());
    nodes_[index].count = nodes_.size() - index;
    return true;
  }

  // Moves `end` past the child.
  bool AddChild(absl::string_view key, ondemand::value& value, int depth, const char*& end) {
    const size_t index = nodes_.size();
    if (!Add(key, value, depth + 1)) return false;
    end = nodes_[index].raw.end();
    return true;
  }

  bool AddItems(ondemand::value& value, int depth, const char*& end) {
    ondemand::array array;
    if (value.get_array().get(array) != kOk) return false;
    for (auto next : array) {
      ondemand::value item;
      if (next.get(item) != kOk || !AddChild("", item, depth, end)) return false;
    }
    return true;
  }

  bool AddMembers(ondemand::value& value, int depth, const char*& end) {
    ondemand::object object;
    if (value.get_object().get(object) != kOk) return false;
    for (auto next : object) {
      ondemand::field member;
      if (std::move(next).get(member) != kOk) return false;
      // The key's closing quote is the last one before the value.
      const char* start = member.key().raw();
      absl::string_view key(start, member.value().raw_json_token().data() - start);
      key = key.substr(0, key.rfind('"'));
      if (HasEscape(key)) {
        key = document_.decoded_keys_.emplace_back(Unescape(key).value_or(std::string(key)));
      }
      if (!AddChild(key, member.value(), depth, end)) return false;
    }
    return true;
  }

  JsonDocument& document_;
  std::vector<JsonSpan::Node>& nodes_;
};

JsonDocument::JsonDocument(std::string text) : text_(std::move(text)) {
  text_.reserve(text_.size() + simdjson::SIMDJSON_PADDING);
  // One for all threads, so that memory does not grow with the number of connections.
  static std::mutex mutex;
  static auto* const kParser = new ondemand::parser;
  const std::lock_guard lock(mutex);
  if (!Reader(*this).Read(*kParser)) nodes_.clear();
  if (kParser->capacity() > kMaxKeptCapacity) *kParser = ondemand::parser();
}

JsonSpan JsonDocument::StringAt(size_t offset) const {
  const char* position = text_.data() + offset;
  const auto after = std::ranges::upper_bound(nodes_, position, std::less(),
                                              [](const auto& node) { return node.raw.data(); });
  if (after == nodes_.begin()) return {};
  const JsonSpan value(&*(after - 1));
  return value.is_string() && position < value.raw().end() ? value : JsonSpan();
}

JsonSpan JsonSpan::operator[](absl::string_view key) const {
  JsonSpan found;
  if (!is_object()) return found;
  for (const JsonSpan member : children()) {
    if (member.key() == key) found = member;
  }
  return found;
}

std::string JsonSpan::Text() const {
  std::optional<std::string> text = HasEscape(word()) ? Unescape(word()) : std::nullopt;
  return text ? *std::move(text) : std::string(word());
}

bool JsonSpan::LooksBinary() const {
  constexpr absl::string_view kReplacement = "\xEF\xBF\xBD";
  if (absl::StrContains(word(), kReplacement)) return true;
  if (memmem(word().data(), word().size(), "\\u", 2) == nullptr) return false;
  const std::optional<std::string> text = Unescape(word());
  return !text || absl::StrContains(*text, '\0') || absl::StrContains(*text, kReplacement);
}

uint64_t JsonSpan::Count() const {
  uint64_t count = 0;
  return absl::SimpleAtoi(raw(), &count) && count < (uint64_t{1} << 40) ? count : 0;
}

uint64_t JsonSpan::Fingerprint(absl::string_view ignored) const {
  if (is_string()) return HasEscape(word()) ? FingerprintOf(Text()) : FingerprintOf(word());
  uint64_t fingerprint = is_array() ? 1 : 2;
  if (is_array() || is_object()) {
    for (const JsonSpan child : children()) {
      if (is_array()) {
        fingerprint = MixFingerprint(fingerprint, child.Fingerprint(ignored));
      } else if (ignored.empty() || child.key() != ignored) {
        fingerprint += MixFingerprint(FingerprintOf(child.key()), child.Fingerprint(ignored));
      }
    }
    return fingerprint;
  }
  // 1.0 and 1 are one number, but two large integers may share a double.
  double number = 0;
  const bool is_large_integer = raw().size() > 15 && raw().find_first_of(".eE") == raw().npos;
  return !is_large_integer && absl::SimpleAtod(raw(), &number)
             ? MixFingerprint(3, std::bit_cast<uint64_t>(number))
             : MixFingerprint(4, FingerprintOf(raw()));
}

std::string JsonQuote(absl::string_view text) {
  std::string quoted = "\"";
  for (const char byte : ToValidUtf8(text)) {
    if (byte == '"' || byte == '\\') {
      quoted += {'\\', byte};
    } else if (byte == '\n') {
      quoted += "\\n";
    } else if (absl::ascii_iscntrl(byte)) {
      absl::StrAppendFormat(&quoted, "\\u%04x", byte);
    } else {
      quoted += byte;
    }
  }
  return quoted += '"';
}

uint64_t MixFingerprint(uint64_t fingerprint, uint64_t value) {
  const std::array<uint64_t, 2> pair = {fingerprint, value};
  return FingerprintOf({reinterpret_cast<const char*>(pair.data()), sizeof pair});
}

// Unlike Abseil's hash, this one is the same in every process.
uint64_t FingerprintOf(absl::string_view bytes) {
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

}  // namespace perch
