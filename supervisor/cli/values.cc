#include "supervisor/cli/values.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/text.h"
#include "supervisor/cli/format.h"

namespace perch {
namespace {

constexpr size_t kBomBytes = 3;

bool ParseOffset(absl::string_view text, int64_t* offset) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isdigit) &&
         absl::SimpleAtoi(text, offset);
}

}  // namespace

std::string Quoted(absl::string_view text) { return absl::StrCat("\"", OneLine(text, 60), "\""); }

absl::Status CheckText(absl::string_view what, absl::string_view bytes) {
  std::string fault;
  if (absl::StartsWith(bytes, "\xff\xfe") || absl::StartsWith(bytes, "\xfe\xff")) {
    fault = "is UTF-16; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`";
  } else if (const size_t nul = bytes.find('\0'); nul != absl::string_view::npos) {
    fault = absl::StrCat("has a NUL at byte ", nul, ", so it is binary or UTF-16, not UTF-8 text");
  } else if (const size_t valid = ValidUtf8Prefix(bytes); valid < bytes.size()) {
    fault = absl::StrCat("is not valid UTF-8 at byte ", valid);
  } else {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(what, " ", fault));
}

absl::StatusOr<std::string> ReadText(absl::string_view what, int fd, size_t max_bytes) {
  const absl::StatusOr<std::string> bytes = ReadAll(fd, max_bytes + kBomBytes);
  if (absl::IsOutOfRange(bytes.status()) || (bytes.ok() && StripBom(*bytes).size() > max_bytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(what, " is larger than the limit of ", max_bytes, " bytes"));
  }
  if (!bytes.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(what, ": ", bytes.status().message()));
  }
  PERCH_RETURN_IF_ERROR(CheckText(what, *bytes));
  return std::string(StripBom(*bytes));
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view flag, absl::string_view text, int64_t min,
                                     int64_t max) {
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= min && number <= max) return number;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quoted(text), " is not a whole number from ", min, " to ", max));
}

absl::StatusOr<v1::ByteRange> ParseByteRange(absl::string_view text) {
  const size_t dash = text.find('-');
  const bool open_ended = dash + 1 == text.size();
  int64_t first = 0;
  int64_t last = std::numeric_limits<int64_t>::max();
  if (dash == absl::string_view::npos || !ParseOffset(text.substr(0, dash), &first) ||
      (!open_ended && !ParseOffset(text.substr(dash + 1), &last))) {
    return absl::InvalidArgumentError(
        absl::StrCat("--bytes: ", Quoted(text), " is not a range such as 0-99 or 100-"));
  }
  if (last < first) {
    return absl::InvalidArgumentError(absl::StrCat("--bytes: ", text, " ends before it starts"));
  }
  v1::ByteRange range;
  range.set_offset(first);
  if (!open_ended) range.set_length(static_cast<uint64_t>(last - first) + 1);
  return range;
}

absl::StatusOr<std::map<std::string, std::string>> ParseLabels(
    const std::vector<std::string>& entries) {
  std::map<std::string, std::string> labels;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("--label: ", Quoted(entry), " is not NAME=VALUE"));
    }
    const std::string value = entry.substr(equals + 1);
    const auto label = labels.emplace(entry.substr(0, equals), value).first;
    if (label->second != value) {
      return absl::InvalidArgumentError(
          absl::StrCat("--label: ", Quoted(label->first), " is given two values"));
    }
  }
  return labels;
}

absl::StatusOr<int> ParseEnum(absl::string_view flag, absl::string_view text,
                              const google::protobuf::EnumDescriptor* type) {
  std::vector<std::string> choices;
  for (int index = 1; index < type->value_count(); ++index) {
    const google::protobuf::EnumValueDescriptor& value = *type->value(index);
    choices.push_back(EnumWords(type, value.number()));
    if (absl::EqualsIgnoreCase(text, choices.back()) || text == value.name()) return value.number();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quoted(text), " is not one of ", absl::StrJoin(choices, ", ")));
}

}  // namespace perch
