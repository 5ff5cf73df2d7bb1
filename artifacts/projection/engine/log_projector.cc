#include "artifacts/projection/engine/log_projector.h"

#include <algorithm>
#include <cstring>

#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/ranker/ranker.h"
#include "artifacts/projection/reports/reports.h"

namespace perch {
namespace {

constexpr size_t kPieceBytes = 200;
// An error word deep in a long line is worth this much, whatever the ranker made of the line.
constexpr float kErrorPieceValue = 0.1F;

// Filler is worth what it says. Otherwise a spare budget goes to whichever lines are shortest.
float FillerShare(const Line& line, float value) {
  constexpr float kFillerValue = 0.01F;
  constexpr float kFullLineBytes = 60;
  return std::min(1.0F, std::max(value / kFillerValue, line.body.size() / kFullLineBytes));
}

uint32_t FourBytes(const char* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// The position of the first word from `at` on that tells of an error, or `text.size()`.
size_t FindErrorWord(absl::string_view text, size_t at) {
  constexpr uint32_t kLowerCase = 0x20202020;
  for (; at + 8 <= text.size(); ++at) {
    const uint32_t word = FourBytes(&text[at]) | kLowerCase;
    const auto starts = [&](const char* stem, size_t length) {
      return word == FourBytes(stem) &&
             (FourBytes(&text[at + length - 4]) | kLowerCase) == FourBytes(stem + length - 4);
    };
    if (starts("error", 5) || starts("failed", 6) || starts("failure", 7) || starts("fatal", 5) ||
        starts("panic", 5) || starts("exceptio", 8) || starts("denied", 6)) {
      return at;
    }
  }
  return text.size();
}

// Offers a long line whole, and as pieces around its start, its error words and its end.
void OfferPieces(const Window& window, const Line& line, float value, std::vector<Pick>& picks) {
  const size_t size = std::min(kPieceBytes, FairLineBytes(window.budget));
  const auto offer = [&](size_t at, size_t before, float piece_value) {
    picks.push_back(PieceAround(window.raw, line, at, before, size - before));
    picks.back().value = piece_value;
    return picks.back().end;
  };
  picks.push_back({line.begin, line.end, value * 0.6F});
  // A line that goes on from the window before, or into the next, has no start, or end, here.
  const bool fills_window = window.lines.size() == 1;
  size_t at = line.begin;
  if (!fills_window || window.is_first()) at = offer(at, 0, value * 0.3F);
  const absl::string_view raw = window.raw.substr(0, line.end);
  const size_t most = 8 + window.budget / size;
  for (size_t found = 1; found <= most && (at = FindErrorWord(raw, at)) < raw.size(); ++found) {
    at = std::max<size_t>(at + 1,
                          offer(at, size / 3, std::max(value * 0.3F, kErrorPieceValue) / found));
  }
  if (!fills_window || window.is_last()) offer(line.end, size, value * 0.1F);
}

// Context is picked together with its message. If that is far off or very long, it is picked by
// itself, at less value per byte than the message has.
Pick PickContext(const Window& window, const ContextLine& context,
                 const std::vector<float>& values) {
  constexpr size_t kNearBytes = 600;
  constexpr float kMarkerBytes = 24;
  const Line& line = window.lines[context.line];
  const Line& message = window.lines[context.message];
  const float value = values[context.line] * FillerShare(line, values[context.line]);
  const auto [first, last] = std::minmax(context.line, context.message);
  size_t between = 0;
  for (size_t i = first + 1; i < last && between <= kNearBytes; ++i) {
    between += window.lines[i].text.size() + 1;
  }
  if (between <= kNearBytes && message.text.size() <= kNearBytes) {
    return {LastStateBegin(window.raw, window.lines[first]), window.lines[last].end, value};
  }
  const float share = (line.text.size() + kMarkerBytes) /
                      (std::min(message.text.size(), kNearBytes) + kMarkerBytes);
  return {LastStateBegin(window.raw, line), line.end,
          std::min(value, values[context.message] * share / 2)};
}

}  // namespace

void LogProjector::Choose(const Window& window, std::vector<Pick>& picks) {
  std::vector<float> values = RankLines(window);
  const std::vector<ContextLine> contexts = WeighReports(window, values);
  auto context = contexts.begin();
  const size_t fair_bytes = FairLineBytes(window.budget);
  for (size_t i = 0; i < window.lines.size(); ++i) {
    const Line& line = window.lines[i];
    if (line.body.empty()) continue;
    const uint32_t begin = LastStateBegin(window.raw, line);
    while (context != contexts.end() && context->line < i) ++context;
    if (context != contexts.end() && context->line == i && line.text.size() <= fair_bytes) {
      picks.push_back(PickContext(window, *context, values));
    } else if (line.text.size() <= fair_bytes) {
      picks.emplace_back() = {begin, line.end, values[i] * FillerShare(line, values[i])};
    } else {
      OfferPieces(window, {.begin = begin, .end = line.end}, values[i], picks);
    }
  }
}

}  // namespace perch
