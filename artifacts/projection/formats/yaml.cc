// YAML, read by its indentation alone.

#include <optional>

#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/projectors.h"
#include "artifacts/projection/formats/records.h"

namespace perch::formats {
namespace {

constexpr size_t kMaxLevels = 64;

struct Entry {
  absl::string_view key;
  absl::string_view value;
};

// "key: value" or "key:". A key with a space in it is taken only in quotes.
std::optional<Entry> ParseEntry(absl::string_view text) {
  size_t end = 0;
  if (StartsWithAny(text, {"\"", "'"})) {
    end = text.find(text[0], 1);
    if (end == absl::string_view::npos) return std::nullopt;
  }
  end += CountLeading(text.substr(end), [](char c) { return c != ' '; });
  if (end < 2 || text[end - 1] != ':') return std::nullopt;
  return Entry{text.substr(0, end - 1), Trim(text.substr(end))};
}

bool IsItem(absl::string_view text) { return text == "-" || absl::StartsWith(text, "- "); }

class YamlProjector final : public Projector {
 public:
  absl::string_view format() const override { return "yaml"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    records_.Start(window, picks);
    key_line_.begin = key_line_.end = 0;
    for (size_t i = 0; i < window.lines.size(); ++i) {
      const Line& line = window.lines[i];
      const absl::string_view text = Trim(TextOf(window, i));
      if (text.empty()) continue;
      const size_t indent = Indent(line.text);
      if (indent > scalar_indent_) {
        records_.Add(scalar_key_, text, line.begin, line.end);
      } else if (text[0] == '#') {
        comments_.Add(text);
        comment_lines_.push_back(i);
      } else if (indent == 0 && StartsWithAny(text, {"---", "..."})) {
        while (!levels_.empty()) Close(line);
        open_key_.reset();
        scalar_indent_ = SIZE_MAX;
      } else {
        Read(line, indent, text);
      }
    }
    records_.Finish();
    const std::vector<Novelty::Verdict> verdicts = comments_.Judge();
    for (size_t i = 0; i < verdicts.size(); ++i) {
      const float value = verdicts[i].standout * (verdicts[i].alarming ? 1.0F : 0.3F);
      if (value > 0.02F) PickLine(window, comment_lines_[i], value, picks);
    }
    comment_lines_.clear();
  }

 private:
  struct Level {
    size_t indent;
    Records::Kind kind;
  };

  void Close(const Line& next) {
    records_.Close(next.begin);
    levels_.pop_back();
  }

  // Makes the innermost container one of `kind` at `indent`.
  void Enter(Records::Kind kind, size_t indent, const Line& line) {
    const bool is_list = kind == Records::Kind::kList;
    // A list may be as far left as its key.
    if (open_key_ && !levels_.empty() && indent + (is_list ? 1 : 0) <= levels_.back().indent) {
      records_.Add(*open_key_, "", key_line_.begin, key_line_.end);
      open_key_.reset();
    }
    while (!levels_.empty() &&
           (levels_.back().indent > indent ||
            (levels_.back().indent == indent && !is_list && levels_.back().kind != kind))) {
      Close(line);
    }
    const bool is_open =
        !levels_.empty() && levels_.back().indent == indent && levels_.back().kind == kind;
    if (!is_open && levels_.size() < kMaxLevels) {
      const Line& head = open_key_ ? key_line_ : line;
      records_.Open(kind, open_key_.value_or(Key{}), head.begin, head.end);
      levels_.push_back({indent, kind});
    }
    open_key_.reset();
  }

  void Read(const Line& line, size_t indent, absl::string_view text) {
    scalar_indent_ = SIZE_MAX;
    while (IsItem(text)) {
      Enter(Records::Kind::kList, indent, line);
      const size_t width = 1 + Indent(text.substr(1));
      text.remove_prefix(width);
      indent += width;
    }
    const std::optional<Entry> entry = ParseEntry(text);
    if (!entry) {
      if (!text.empty()) records_.Add(open_key_.value_or(Key{}), text, line.begin, line.end);
      open_key_.reset();
      return;
    }
    Enter(Records::Kind::kObject, indent, line);
    const Key key = Key::Named(entry->key);
    const bool is_anchor =
        absl::StartsWith(entry->value, "&") && !absl::StrContains(entry->value, ' ');
    if (entry->value.empty() || entry->value[0] == '#' || is_anchor) {
      open_key_ = key;
      key_line_ = line;
      return;
    }
    records_.Add(key, entry->value, line.begin, line.end);
    scalar_indent_ = indent;
    scalar_key_ = key;
    scalar_key_.hash += 2;
  }

  Records records_;
  std::vector<Level> levels_;
  // A key whose value starts on a later line.
  std::optional<Key> open_key_;
  Line key_line_;
  // Lines that are indented further than this continue the last value.
  size_t scalar_indent_ = SIZE_MAX;
  Key scalar_key_;
  Novelty comments_;
  std::vector<size_t> comment_lines_;
};

}  // namespace

std::unique_ptr<Projector> RecogniseYaml(const Specimen& specimen) {
  size_t entries = 0;
  size_t parents = 0;
  size_t others = 0;
  size_t scalar_indent = SIZE_MAX;
  for (const absl::string_view line : specimen.lines) {
    absl::string_view text = Trim(line);
    if (Indent(line) > scalar_indent || StartsWithAny(text, {"#", "---"})) continue;
    const bool is_item = IsItem(text);
    if (is_item) text = Trim(text.substr(1));
    const std::optional<Entry> entry = ParseEntry(text);
    scalar_indent = SIZE_MAX;
    if (entry) {
      ++entries;
      if (entry->value.empty() || is_item) ++parents;
      if (StartsWithAny(entry->value, {"|", ">", "\"", "'", "[", "{"}))
        scalar_indent = Indent(line);
    } else if (!is_item) {
      ++others;
    }
  }
  const absl::string_view first = specimen.lines[0];
  const bool starts_well = StartsWithAny(first, {"#", "---", "- ", "%YAML"}) || ParseEntry(first);
  if (!starts_well || specimen.looks_like_log || entries * 6 < specimen.lines.size() ||
      parents * 50 < entries || others * (specimen.window.failed ? 100 : 12) > entries) {
    return nullptr;
  }
  return std::make_unique<YamlProjector>();
}

}  // namespace perch::formats
