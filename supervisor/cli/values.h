// The values of flags and operands. Every error is INVALID_ARGUMENT and names its source.
#pragma once

#include <google/protobuf/descriptor.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "perch/v1/artifact_service.pb.h"
#include "supervisor/cli/command.h"

namespace perch {

// The start of `text` in quotes, for a message.
std::string Quoted(absl::string_view text);

// OK if `bytes` are UTF-8 without NUL, and otherwise says what `what` is instead.
absl::Status CheckText(absl::string_view what, absl::string_view bytes);

// Reads at most about `max_bytes` of text, without its byte order mark.
absl::StatusOr<std::string> ReadText(absl::string_view what, int fd, size_t max_bytes);

// What `fd` has next, read through `buffer`. It waits for at least a byte, and is empty at the end.
absl::StatusOr<std::string> ReadPiece(absl::string_view what, int fd, std::string& buffer);
inline constexpr size_t kInputPieceBytes = 256 << 10;

absl::StatusOr<int64_t> ParseInteger(absl::string_view flag, absl::string_view text, int64_t min,
                                     int64_t max);

absl::StatusOr<bool> ParseBool(absl::string_view flag, absl::string_view text);

// "2.50" or "$2.50". Never negative.
absl::StatusOr<double> ParseUsd(absl::string_view flag, absl::string_view text);

// The value of --budget.
absl::StatusOr<uint32_t> ParseBudget(absl::string_view text);

// "A-B", "A-" or "A", counted from 1 with both ends included.
absl::StatusOr<v1::LineRange> ParseLineRange(absl::string_view text);

// "A-B" or "A-", counted from 0 with both ends included.
absl::StatusOr<v1::ByteRange> ParseByteRange(absl::string_view text);

// Sets the range that --bytes or --lines gives, if either does.
absl::Status SetRange(const FlagValue& bytes, const FlagValue& lines,
                      v1::ReadArtifactRequest& request);

// Each entry is "NAME=VALUE".
absl::StatusOr<std::map<std::string, std::string>> ParseLabels(
    const std::vector<std::string>& entries, absl::string_view flag = "--label");

// The number of the value that EnumWords calls `text`, in any case.
absl::StatusOr<int> ParseEnum(absl::string_view flag, absl::string_view text,
                              const google::protobuf::EnumDescriptor* type);

}  // namespace perch
