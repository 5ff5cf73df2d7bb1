// "git status", long or short, and "git diff --name-status": the state of the repository,
// conflicts, and files whose state or name is unlike the others'.

#include <array>

#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

// Such as " M" or "R100". Empty unless the line is a state and a path.
absl::string_view ShortState(absl::string_view line) {
  constexpr absl::string_view kStates = " MADRCUT?!";
  if (line.size() < 4 || !absl::StrContains(kStates, line[0])) return "";
  if (line[1 + CountLeading(line.substr(1, line.size() - 2), IsDigit)] == '\t') {
    return line.substr(0, 1);
  }
  const bool is_short = absl::StrContains(kStates, line[1]) && line[2] == ' ' && line[3] != ' ';
  return is_short && !absl::StartsWith(line, "  ") ? line.substr(0, 2) : "";
}

// Empty unless the line is about one file.
absl::string_view StateOf(absl::string_view line) {
  if (!absl::StartsWith(line, "\t")) return ShortState(line);
  const size_t colon = line.find(": ");
  return colon == absl::string_view::npos ? "??" : line.substr(1, colon - 1);
}

bool IsConflict(absl::string_view state) {
  return ContainsAny(state, {"both ", " by ", "U", "AA", "DD"});
}

class GitStatusProjector final : public Projector {
 public:
  absl::string_view format() const override { return "git-status"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    const size_t count = window.lines.size();
    for (size_t i = 0; i < count; ++i) novelty_.Add(window.lines[i].text);
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::string_view line = TextOf(window, i);
      if (Trim(line).empty()) continue;
      if (const absl::string_view state = StateOf(line); !state.empty()) {
        const size_t earlier = seen_[Fingerprint(state, section_) % seen_.size()]++;
        values[i] = IsConflict(state) ? 1.5F * Fading(earlier, 20)
                                      : 0.5F * Fading(earlier, 1.5F) + verdicts[i].standout;
      } else if (absl::StartsWith(line, "  (")) {
        values[i] = 0.01F;
      } else {
        values[i] = 1.5F * Fading(section_++, 20);
      }
    }
    PickLines(window, values, picks);
  }

 private:
  Novelty novelty_;
  size_t section_ = 0;
  // How many files had each state, in each section.
  std::array<size_t, 1024> seen_{};
};

}  // namespace

std::unique_ptr<Projector> RecogniseGitStatus(const Specimen& specimen) {
  const auto& lines = specimen.lines;
  const size_t others =
      std::ranges::count_if(lines, [](auto line) { return StateOf(line).empty(); });
  const bool is_long = StartsWithAny(lines[0], {"On branch ", "HEAD detached ", "Not currently on ",
                                                "interactive rebase in", "rebase in progress"});
  const bool is_short = others == (absl::StartsWith(lines[0], "## ") ? 1U : 0U) &&
                        lines.size() > 8 && !ShortState(lines[1]).empty();
  const bool is_status = is_short || (is_long && others <= 30);
  if (specimen.looks_like_log || !is_status) return nullptr;
  return std::make_unique<GitStatusProjector>();
}

}  // namespace perch::formats
