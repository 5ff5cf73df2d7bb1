#include "artifacts/projection/formats/lines.h"

#include <cstring>
#include <functional>

#include "base/text.h"

namespace perch::formats {
namespace {

constexpr size_t kSampledStretches = 32;
constexpr size_t kStretchLines = 64;
constexpr size_t kSampledLineBytes = 2000;
constexpr size_t kLongLineBytes = 400;

bool HasClockTime(absl::string_view text) {
  for (size_t i = 2; i + 5 < text.size(); ++i) {
    if (text[i] == ':' && text[i + 3] == ':' && IsDigit(text[i - 1]) && IsDigit(text[i + 1]) &&
        IsDigit(text[i + 2]) && IsDigit(text[i + 4])) {
      return true;
    }
  }
  return false;
}

bool IsLogLine(absl::string_view line) {
  if (StartsWithAny(
          line, {"Traceback (most", "--- FAIL", "--- PASS",  "=== RUN",  "FAILED ", "FAIL ",
                 "PASS ",           "[ RUN ",   "[INFO]",    "[ERROR]",  "INFO ",   "ERROR ",
                 "error[",          "error: ",  "warning: ", "npm ERR!", "make: ",  "make[",
                 "panic: ",         "travis_",  "##[",       "E   ",     "\tat ",   "not ok "})) {
    return true;
  }
  if (IsBlank(line[0]) || absl::StartsWith(line, "Date:")) return false;
  const size_t location = line.find(' ');
  if (location != absl::string_view::npos && line[location - 1] == ':' &&
      StartsWithAny(line.substr(location + 1), {"error", "warning", "note:", "fatal error"})) {
    return true;
  }
  return HasClockTime(line.substr(0, 28));
}

}  // namespace

uint64_t Fingerprint(absl::string_view text, uint64_t seed) {
  const auto mix = [](uint64_t x) {
    x *= 0x9e3779b97f4a7c15;
    return x ^ (x >> 29);
  };
  uint64_t hash = mix(seed + text.size() + 1);
  for (; text.size() >= 8; text.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, text.data(), 8);
    hash = mix(hash ^ word);
  }
  uint64_t rest = 0;
  for (const char c : text) rest = rest << 8 | static_cast<uint8_t>(c);
  return mix(hash ^ rest);
}

absl::string_view TextOf(const Window& window, size_t index) {
  const absl::string_view text = window.lines[index].text;
  return index == 0 ? StripBom(text) : text;
}

std::vector<absl::string_view> SampleLines(const Window& window) {
  std::vector<absl::string_view> sample;
  const auto take = [&](size_t begin, size_t count) {
    for (size_t i = begin; i < begin + count; ++i) {
      const absl::string_view text = TextOf(window, i).substr(0, kSampledLineBytes);
      if (!Trim(text).empty()) sample.push_back(text);
    }
  };
  const size_t total = window.lines.size();
  if (total <= kSampledStretches * kStretchLines) {
    take(0, total);
    return sample;
  }
  for (size_t i = 0; i < kSampledStretches; ++i) {
    take((total - kStretchLines) * i / (kSampledStretches - 1), kStretchLines);
  }
  return sample;
}

bool LooksLikeLog(const std::vector<absl::string_view>& lines) {
  const size_t count = std::ranges::count_if(lines, IsLogLine);
  return count * 100 > lines.size();
}

void PickBytes(const Window& window, size_t begin, size_t end, float value,
               std::vector<Pick>& picks) {
  const auto align = [&](size_t at) {
    at = std::min(at, window.raw.size());
    while (at > 0 && at < window.raw.size() && (window.raw[at] & 0xc0) == 0x80) --at;
    return static_cast<uint32_t>(at);
  };
  const Pick pick{align(begin), align(end), value};
  if (pick.begin < pick.end && value > 0) picks.push_back(pick);
}

void PickLine(const Window& window, size_t index, float value, std::vector<Pick>& picks) {
  const Line& line = window.lines[index];
  const bool is_long = line.text.size() > std::max(kLongLineBytes, window.budget / 8);
  PickBytes(window, line.begin, is_long ? line.begin + kLongLineBytes / 2 : line.end, value, picks);
}

void PickLines(const Window& window, const std::vector<float>& values, std::vector<Pick>& picks) {
  size_t room = std::max<size_t>(window.budget, 4096);
  float least = 0;
  if (values.size() > room) {
    std::vector<float> best = values;
    std::ranges::nth_element(best, best.begin() + room, std::greater<>());
    least = best[room];
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] <= 0 || values[i] < least) continue;
    if (values[i] == least) {
      if (room == 0) continue;
      --room;
    }
    PickLine(window, i, values[i], picks);
  }
}

}  // namespace perch::formats
