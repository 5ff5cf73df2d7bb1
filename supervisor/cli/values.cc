#include "supervisor/cli/values.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/limits.h"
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

absl::StatusOr<std::string> ReadPiece(absl::string_view what, int fd, std::string& buffer) {
  while (true) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count >= 0) return buffer.substr(0, count);
    if (errno == EAGAIN) {
      pollfd readable{.fd = fd, .events = POLLIN};
      poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      return absl::InvalidArgumentError(ErrnoError(what).message());
    }
  }
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view flag, absl::string_view text, int64_t min,
                                     int64_t max) {
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= min && number <= max) return number;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quoted(text), " is not a whole number from ", min, " to ", max));
}

absl::StatusOr<bool> ParseBool(absl::string_view flag, absl::string_view text) {
  bool value = false;
  if (absl::SimpleAtob(text, &value)) return value;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quoted(text), " is not true or false"));
}

absl::StatusOr<double> ParseUsd(absl::string_view flag, absl::string_view text) {
  double usd = 0;
  if (absl::SimpleAtod(absl::StripPrefix(text, "$"), &usd) && std::isfinite(usd) && usd >= 0)
    return usd;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quoted(text), " is not an amount of dollars such as 2.50"));
}

absl::StatusOr<uint32_t> ParseBudget(absl::string_view text) {
  const absl::StatusOr<uint64_t> size = ParseSize(text);
  if (size.ok() && *size >= 1 && *size <= kMaxProjectionBytes) return static_cast<uint32_t>(*size);
  return absl::InvalidArgumentError(absl::StrCat(
      "--budget: ", Quoted(text), " is not a size from 1 to ", kMaxProjectionBytes, " bytes"));
}

absl::StatusOr<v1::LineRange> ParseLineRange(absl::string_view text) {
  const size_t dash = text.find('-');
  const absl::string_view end = dash == absl::string_view::npos ? text : text.substr(dash + 1);
  int64_t first = 0;
  int64_t last = std::numeric_limits<int64_t>::max();
  std::string fault;
  if (!ParseOffset(text.substr(0, dash), &first) || (!end.empty() && !ParseOffset(end, &last))) {
    fault = "is not a range such as 10-20, 10- or 10";
  } else if (first == 0) {
    fault = "starts at 0, and lines are counted from 1";
  } else if (last < first) {
    fault = "ends before it starts";
  } else {
    v1::LineRange range;
    range.set_first(first);
    if (!end.empty()) range.set_last(last);
    return range;
  }
  return absl::InvalidArgumentError(absl::StrCat("--lines: ", Quoted(text), " ", fault));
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

absl::Status SetRange(const FlagValue& bytes, const FlagValue& lines,
                      v1::ReadArtifactRequest& request) {
  if (bytes && lines) return absl::InvalidArgumentError("give bytes or lines, not both");
  if (bytes) {
    PERCH_ASSIGN_OR_RETURN(*request.mutable_bytes(), ParseByteRange(*bytes));
  } else if (lines) {
    PERCH_ASSIGN_OR_RETURN(*request.mutable_lines(), ParseLineRange(*lines));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::map<std::string, std::string>> ParseLabels(
    const std::vector<std::string>& entries, absl::string_view flag) {
  std::map<std::string, std::string> labels;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, ": ", Quoted(entry), " is not NAME=VALUE"));
    }
    const std::string value = entry.substr(equals + 1);
    const auto label = labels.emplace(entry.substr(0, equals), value).first;
    if (label->second != value) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, ": ", Quoted(label->first), " is given two values"));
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
