// Prose and Markdown: headings, the opening, conclusions, and sentences that stand out.

#include <utility>

#include "absl/strings/ascii.h"
#include "artifacts/projection/formats/code.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

// A line that is longer is taken sentence by sentence.
constexpr size_t kWholeLineBytes = 200;
constexpr size_t kMaxSentenceBytes = 400;

enum Role : uint32_t { kSentence, kItem, kCode, kHeading };

struct Passage {
  uint32_t begin;
  uint32_t end;
  absl::string_view text;
  Role role;
  // Of a heading: 1 for the title.
  uint32_t level = 0;
};

uint32_t HeadingLevel(absl::string_view line) {
  const size_t marks = CountLeading(line, [](char c) { return c == '#'; });
  return marks <= 6 && absl::StartsWith(line.substr(marks), " ") ? marks : 0;
}

bool IsUnderline(absl::string_view line) {
  return line.size() >= 3 && StartsWithAny(line, {"=", "-", "~"}) &&
         line.find_first_not_of(line[0]) == absl::string_view::npos;
}

bool IsItem(absl::string_view text) {
  const size_t digits = CountLeading(text, IsDigit);
  return StartsWithAny(text, {"- ", "* ", "+ ", "|"}) ||
         (digits > 0 && StartsWithAny(text.substr(digits), {". ", ") "}));
}

bool EndsSentence(absl::string_view text) {
  return EndsWithAny(text, {".", "?", "!", ":", ".*", ".**", ".\"", ".)", "。", "？", "！"});
}

size_t SentenceLength(absl::string_view text) {
  const absl::string_view head = text.substr(0, kMaxSentenceBytes);
  for (size_t i = 16; i + 2 < head.size(); ++i) {
    if (head[i] == '\xe3' && absl::StartsWith(head.substr(i), "。")) return i + 3;
    if ((head[i] == '.' || head[i] == '?' || head[i] == '!') && head[i + 1] == ' ' &&
        !absl::ascii_islower(head[i + 2])) {
      return i + 2;
    }
  }
  return head.size();
}

bool Concludes(absl::string_view heading) {
  return ContainsAny(
      absl::AsciiStrToLower(heading),
      {"summary", "conclusion", "recommend", "verdict", "decision", "tl;dr", "result", "next step",
       "question", "action", "outcome", "root cause", "breaking"});
}

class ProseProjector final : public Projector {
 public:
  absl::string_view format() const override { return "prose"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    const std::vector<Passage> passages = Divide(window);
    for (const Passage& passage : passages) novelty_.Add(passage.text, passage.role);
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
    const Passage* heading = nullptr;
    for (size_t i = 0; i < passages.size(); ++i) {
      const Passage& passage = passages[i];
      float value = 0;
      if (passage.role == kHeading) {
        heading = &passage;
        in_section_ = 0;
        concluding_ = Concludes(passage.text);
        value = 0.5F / (passage.level * passage.level) * Fading(verdicts[i].repeats, 1) *
                Fading(headings_++, 100);
      } else {
        value = Weigh(passage, verdicts[i]);
        if (window.is_last() && i + 2 >= passages.size()) value += 0.15F;
        if (value > 0.4F && heading != nullptr) {
          PickBytes(window, heading->begin, heading->end, value / 5, picks);
        }
      }
      if (value > 0.005F) PickBytes(window, passage.begin, passage.end, value, picks);
    }
  }

 private:
  float Weigh(const Passage& passage, const Novelty::Verdict& verdict) {
    float value = verdict.standout * (verdict.alarming ? 2.0F : 1.2F);
    if (passage.role == kCode) return value / 2;
    const size_t place = in_section_++;
    if (passages_ < 3) value += 0.5F * Fading(passages_++, 0.5F);
    float emphasis = place == 0 ? 0.001F * Cost(passage.text.size()) : 0;
    if (concluding_) emphasis += 0.8F * Fading(place, 2) * Fading(conclusions_++, 12);
    if (verdict.alarming) emphasis += 0.2F * Fading(alarms_++, 4);
    if (StartsWithAny(passage.text, {"**", "- **", "> **", "> [!", "Note:", "Warning:"}) ||
        IsMarked(passage.text)) {
      emphasis += 0.6F * Fading(marks_++, 4);
    }
    return value + emphasis * Fading(verdict.repeats, 0.5F);
  }

  std::vector<Passage> Divide(const Window& window) {
    std::vector<Passage> passages;
    // The last passage is a sentence that was wrapped before its end.
    bool wrapped = false;
    for (size_t i = 0; i < window.lines.size(); ++i) {
      const Line& line = window.lines[i];
      const absl::string_view text = Trim(TextOf(window, i));
      const bool continues = std::exchange(wrapped, false);
      if (StartsWithAny(text, {"```", "~~~"}) && !absl::StartsWith(text, "~~~~")) {
        in_fence_ = !in_fence_;
        continue;
      }
      if (text.empty() || IsUnderline(text)) continue;
      uint32_t level = in_fence_ ? 0 : HeadingLevel(text);
      if (!in_fence_ && i + 1 < window.lines.size() && IsUnderline(window.lines[i + 1].text)) {
        level = window.lines[i + 1].text[0] == '=' ? 1 : 2;
      }
      const Role role = level > 0 ? kHeading : in_fence_ ? kCode : IsItem(text) ? kItem : kSentence;
      if (text.size() > kWholeLineBytes) {
        DivideLine(window, line, role == kHeading ? kSentence : role, passages);
        continue;
      }
      if (continues && role == kSentence && line.end - passages.back().begin <= kMaxSentenceBytes) {
        Passage& last = passages.back();
        last.end = line.end;
        last.text = Trim(window.raw.substr(last.begin, last.end - last.begin));
      } else {
        passages.push_back({line.begin, line.end, text, role, level});
      }
      wrapped = (role == kSentence || role == kItem) && text.size() > 50 && !EndsSentence(text);
    }
    return passages;
  }

  static void DivideLine(const Window& window, const Line& line, Role role,
                         std::vector<Passage>& passages) {
    for (uint32_t at = line.begin; at < line.end;) {
      const absl::string_view rest = window.raw.substr(at, line.end - at);
      const uint32_t length = SentenceLength(rest);
      passages.push_back({at, at + length, rest.substr(0, length), role});
      at += length;
    }
  }

  Novelty novelty_;
  bool in_fence_ = false;
  bool concluding_ = false;
  size_t in_section_ = 0;
  size_t passages_ = 0;
  size_t headings_ = 0;
  size_t conclusions_ = 0;
  size_t alarms_ = 0;
  size_t marks_ = 0;
};

// Mostly plain words, several of them.
bool ReadsAsProse(absl::string_view text) {
  if (absl::StrContains(text, "。")) return true;
  const size_t plain = std::ranges::count_if(text, [](char c) {
    return IsLetter(c) || c == ' ' || c == ',' || c == '.' || (c & 0x80) != 0;
  });
  return std::ranges::count(text, ' ') >= 6 && plain * 10 >= text.size() * 9 &&
         !absl::StrContains(text, "..");
}

}  // namespace

std::unique_ptr<Projector> RecogniseProse(const Specimen& specimen) {
  if (specimen.looks_like_log || specimen.window.failed) return nullptr;
  size_t bytes = 0;
  size_t prose_bytes = 0;
  size_t markup_bytes = 0;
  size_t headings = 0;
  size_t sentences = 0;
  bool in_fence = false;
  for (const absl::string_view line : specimen.lines) {
    const absl::string_view text = Trim(line);
    if (absl::StartsWith(text, "```")) in_fence = !in_fence;
    bytes += text.size();
    if (HeadingLevel(line) > 1) ++headings;
    if (ReadsAsProse(text)) {
      prose_bytes += text.size();
      if (ContainsAny(text, {". ", "。"})) sentences += text.size();
    } else if (in_fence || IsItem(text) || StartsWithAny(text, {"#", "[", "<", ">"}) ||
               absl::StrContains(text, '`')) {
      markup_bytes += text.size();
    }
  }
  const bool is_markdown = headings >= 2 && (prose_bytes + markup_bytes) * 10 >= bytes * 7;
  // A log's lines can be sentences, but they do not follow one another on a line.
  const bool is_plain = prose_bytes * 10 >= bytes * 6 && sentences * 6 >= prose_bytes;
  if (!is_markdown && !is_plain) return nullptr;
  return std::make_unique<ProseProjector>();
}

}  // namespace perch::formats
