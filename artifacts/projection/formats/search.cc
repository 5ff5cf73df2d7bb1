// The hits of grep and ripgrep: definitions and unusual hits before repeats, spread over files.

#include <optional>

#include "artifacts/projection/formats/code.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

struct Hit {
  // Empty under a heading.
  absl::string_view path;
  absl::string_view text;
  bool is_context = false;
};

// Removes digits and the `separator` after them.
bool ConsumeNumber(absl::string_view& text, char separator) {
  const size_t digits = CountLeading(text, IsDigit);
  if (digits == 0 || digits == text.size() || text[digits] != separator) return false;
  text.remove_prefix(digits + 1);
  return true;
}

bool IsPath(absl::string_view text) {
  return !text.empty() && text.find_first_of(" \t(\"=[") == absl::string_view::npos &&
         text.find_first_of("./") != absl::string_view::npos && !IsDigit(text[0]);
}

// "path:12:text", "path:text" or "12:text", and for context "path-12-text" or "12-text".
std::optional<Hit> ParseHit(absl::string_view line) {
  Hit hit{.text = line};
  if (ConsumeNumber(hit.text, ':')) return hit;
  if (ConsumeNumber(hit.text, '-')) return Hit{.text = hit.text, .is_context = true};
  const absl::string_view word =
      line.substr(0, CountLeading(line, [](char c) { return c != ':' && !IsBlank(c); }));
  const bool has_colon = word.size() < line.size() && line[word.size()] == ':';
  if (has_colon) {
    hit = {.path = word, .text = line.substr(word.size() + 1)};
    if (ConsumeNumber(hit.text, ':')) {
      ConsumeNumber(hit.text, ':');  // The column, if there is one.
      return hit;
    }
  }
  for (size_t dash = word.find('-'); dash != absl::string_view::npos;
       dash = word.find('-', dash + 1)) {
    absl::string_view text = line.substr(dash + 1);
    if (ConsumeNumber(text, '-')) return Hit{word.substr(0, dash), text, /*is_context=*/true};
  }
  if (has_colon && IsPath(word) && !StartsWithAny(hit.text, {":", "//"})) return hit;
  return std::nullopt;
}

// "name = ..." at the start of a line gives a name its meaning, as a definition does.
bool IsGlobalAssignment(absl::string_view text) {
  const size_t name = CountLeading(text, IsNameByte);
  return name > 0 && StartsWithAny(text.substr(name), {" = ", " := ", "="});
}

// Compilers and linters start their lines as grep does.
bool IsDiagnostic(const Hit& hit) {
  if (hit.text.size() < 2 || hit.text[0] != ' ' || IsBlank(hit.text[1])) return false;
  return hit.text[1] != '*' && hit.text[1] != '#';
}

class SearchProjector final : public Projector {
 public:
  absl::string_view format() const override { return "search"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    const size_t count = window.lines.size();
    std::vector<std::optional<Hit>> hits(count);
    for (size_t i = 0; i < count; ++i) {
      hits[i] = ParseHit(TextOf(window, i));
      if (hits[i] && !hits[i]->is_context) novelty_.Add(hits[i]->text);
    }
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
    auto verdict = verdicts.begin();
    std::vector<float> values(count);
    size_t heading = count;
    for (size_t i = 0; i < count; ++i) {
      const absl::string_view line = TextOf(window, i);
      if (hits[i]) {
        if (hits[i]->is_context) continue;
        if (!hits[i]->path.empty()) EnterFile(hits[i]->path);
        values[i] = Weigh(hits[i]->text, *verdict++);
        RaiseLabel(window, heading, values[i], line.size(), values);
      } else if (i + 1 < count && hits[i + 1] && hits[i + 1]->path.empty() && line != "--") {
        heading = i;
        EnterFile(line);
      } else if (absl::StrContains(line, ' ') &&
                 !absl::StrContains(line.substr(0, line.find(' ')), '-')) {
        values[i] = 0.4F * Fading(messages_++, 1);
      }
    }
    PickLines(window, values, picks);
  }

 private:
  void EnterFile(absl::string_view path) {
    const uint64_t file = Fingerprint(path);
    if (file == file_) return;
    file_ = file;
    hits_in_file_ = 0;
    file_weight_ = IsGeneratedPath(path) ? 0.4F : (absl::StrContains(path, "test") ? 0.7F : 1);
  }

  float Weigh(absl::string_view text, const Novelty::Verdict& verdict) {
    float value = 0.1F * Fading(hits_in_file_, 0.5F) + 1.5F * verdict.standout;
    if (IsDefinition(text) || IsGlobalAssignment(text)) {
      value += (0.15F + Fading(definitions_++, 4)) * Fading(hits_in_file_, 4);
    } else if (IsComment(text) || IsImport(text)) {
      value /= 3;
    }
    if (IsMarked(text)) value += 0.3F * Fading(marks_++, 3);
    if (hits_++ == 0) value += 0.2F;
    ++hits_in_file_;
    return value * Fading(verdict.repeats, 1) * file_weight_;
  }

  Novelty novelty_;
  uint64_t file_ = 0;
  float file_weight_ = 1;
  size_t hits_in_file_ = 0;
  size_t hits_ = 0;
  size_t definitions_ = 0;
  size_t marks_ = 0;
  size_t messages_ = 0;
};

}  // namespace

std::unique_ptr<Projector> RecogniseSearch(const Specimen& specimen) {
  size_t hits = 0;
  size_t context = 0;
  size_t diagnostics = 0;
  size_t others = 0;
  for (const absl::string_view line : specimen.lines) {
    const std::optional<Hit> hit = ParseHit(line);
    if (!hit) {
      if (line != "--" && !IsPath(line) &&
          !StartsWithAny(line, {"grep: ", "rg: ", "Binary file "})) {
        ++others;
      }
    } else if (hit->is_context) {
      ++context;
    } else {
      ++hits;
      if (IsDiagnostic(*hit)) ++diagnostics;
    }
  }
  if (specimen.looks_like_log || hits < 8 || hits * 30 < context || others * 50 > hits ||
      diagnostics * 3 > hits || hits * 30 < specimen.lines.size()) {
    return nullptr;
  }
  return std::make_unique<SearchProjector>();
}

}  // namespace perch::formats
