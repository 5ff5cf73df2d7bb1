// Applications' logs and progress output: the severe or unusual line among routine ones.
#include <bit>

#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

// A line's level and first words are within this.
constexpr size_t kHeadBytes = 64;

struct Head {
  // From the line's level, if it has a severe one.
  std::optional<Kind> kind;
  // Equal for lines that start with the same words.
  uint64_t shape = 0;
  size_t message = 0;
};

// The kind for a level's name at the start of `text`. Routine levels are remarks.
std::optional<Kind> LevelAt(absl::string_view text, char before) {
  if (IsUpper(text[0])) {
    if (StartsAny(text, "ERROR", "FATAL", "SEVERE", "CRIT", "PANIC", "ERR ", "ERRO["))
      return Kind::kError;
    if (StartsAny(text, "WARN", "WRN ")) return Kind::kWarning;
    if (StartsAny(text, "INFO", "DEBUG", "TRACE")) return Kind::kRemark;
    if (before == ' ' && StartsAny(text, "Error:", "Fatal:")) return Kind::kError;
    if (before == ' ' && Starts(text, "Warning:")) return Kind::kWarning;
  } else if (!IsLetter(text[0])) {
    if (StartsAny(text, "错误", "錯誤", "严重", "致命", "エラー", "오류")) return Kind::kError;
    if (StartsAny(text, "警告", "경고")) return Kind::kWarning;
    if (StartsAny(text, "信息", "调试", "情報", "정보")) return Kind::kRemark;
  } else if (before == '[' || before == '=' || before == '"') {
    if (StartsAny(text, "error", "fatal", "crit", "emerg")) return Kind::kError;
    if (Starts(text, "warn")) return Kind::kWarning;
    if (StartsAny(text, "info", "debug")) return Kind::kRemark;
  }
  return std::nullopt;
}

// A bit for each of a line's first kHeadBytes.
struct HeadBits {
  uint64_t in_word = 0;
  // The starts of the words that may be a level or stand alone.
  uint64_t starts = 0;
};

HeadBits FindWords(const char* bytes) {
  uint64_t letters = 0, capitals = 0, wide = 0, openers = 0;
#pragma GCC unroll 4
  for (size_t at = 0; at < kHeadBytes; at += sizeof(ByteBlock)) {
    const ByteBlock block = LoadBlock(bytes + at);
    letters |= BitsOf(LettersIn(block)) << at;
    capitals |= BitsOf(CapitalsIn(block)) << at;
    wide |= BitsOf(block) << at;
    openers |= BitsOf((block == ' ') | (block == '[') | (block == '=') | (block == '"')) << at;
  }
  const uint64_t in_word = letters | wide;
  const uint64_t shouted = capitals & capitals >> 1 & capitals >> 2;
  return {in_word, in_word & ~(in_word << 1) & (openers << 1 | 1 | shouted | wide)};
}

Head ReadHead(absl::string_view text) {
  constexpr int kWords = 3;
  Head head;
  // glog starts a line with its level's letter and the date.
  if (StartsAny(text, "E", "F", "W") && text.size() > 7 && text[5] == ' ' &&
      SkipDigits(text.substr(1, 4)).empty()) {
    head.kind = text[0] == 'W' ? Kind::kWarning : Kind::kError;
  }
  const size_t limit = std::min(text.size(), kHeadBytes);
  int words = 0;
  // Eight bytes can be read from any word.
  char bytes[kHeadBytes + 8] = {};
  CopyShort(text.substr(0, kHeadBytes), bytes);
  const HeadBits bits = FindWords(bytes);
  for (uint64_t starts = bits.starts; starts != 0 && (!head.kind || words < kWords);
       starts &= starts - 1) {
    const size_t begin = std::countr_zero(starts);
    const size_t end = begin + std::countr_one(bits.in_word >> begin);
    const char before = begin == 0 ? ' ' : text[begin - 1];
    if (const auto level = head.kind ? std::nullopt : LevelAt(text.substr(begin), before)) {
      head.kind = level;
      head.message = begin;
      words = 0;
    }
    // Words that are joined to others are names, which vary.
    const bool stands_alone =
        (before == ' ' || before == '[') && (end == limit || text[end] == ' ' || text[end] == ':' ||
                                             text[end] == '=' || text[end] == ']');
    if (stands_alone && words++ < kWords) {
      const uint64_t kept = ~uint64_t{0} >> (64 - 8 * std::min<size_t>(end - begin, 8));
      const uint64_t start = LoadEight(bytes + begin) & kept;
      head.shape = (std::rotl(head.shape, 23) ^ start) * 0x9e3779b97f4a7c15;
    }
  }
  if (head.kind == Kind::kRemark) head.kind.reset();
  return head;
}

bool SoundsBad(absl::string_view text) {
  return HasAny(text, "rror", "ail", "FAIL", "annot", "not found", "denied", "refused", "imed out",
                "nvalid", "orrupt", "nable to", "ould not", "xception", "No such", "Killed",
                "fault", "Abort", "失败", "失敗", "异常", "실패");
}

}  // namespace

void ReadLogLines(Sheet& sheet) {
  constexpr int kBucketBits = 14;
  constexpr uint32_t kRare = 2;
  constexpr uint32_t kCommon = 8;
  std::vector<uint32_t> counts(1 << kBucketBits);
  std::vector<uint16_t> buckets(sheet.size());
  for (size_t row = 0; row < sheet.size(); ++row) {
    if (sheet[row].known) continue;
    const Head head = ReadHead(sheet.text(row));
    if (head.kind) {
      sheet.Open(*head.kind, row, FamilyOf(sheet.text(row).substr(head.message)), 0.8f);
      continue;
    }
    buckets[row] = head.shape >> (64 - kBucketBits);
    ++counts[buckets[row]];
  }

  // A line is unusual only where most are not.
  size_t rare = 0;
  for (const uint32_t count : counts) rare += count <= kRare ? count : 0;
  const bool routine = rare <= std::max<size_t>(sheet.size() / 8, 24);
  for (size_t row = 0; row < sheet.size(); ++row) {
    if (sheet[row].known) continue;
    const absl::string_view text = sheet.text(row);
    if (row + 1 == sheet.size()) {
      sheet.Open(Kind::kSummary, row, 0, 0.5f);
    } else if (counts[buckets[row]] >= kCommon) {
      sheet.Dismiss(row);
    } else if (routine && counts[buckets[row]] <= kRare) {
      sheet.Open(SoundsBad(text) ? Kind::kWarning : Kind::kRemark, row);
    }
  }
}

}  // namespace perch::reports
