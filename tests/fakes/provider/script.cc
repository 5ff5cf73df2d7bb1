#include "tests/fakes/provider/script.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace perch::fakes {
namespace {

bool IsHeader(const std::string& name, const std::string& value) {
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return !name.empty() && std::ranges::all_of(name, in_name) &&
         std::ranges::none_of(value, absl::ascii_iscntrl);
}

std::map<std::string, std::string> ReadHeaders(Fields& fields) {
  const Json given = fields.Any("headers").value_or(Json::object());
  if (!given.is_object()) fields.Fail(R"("headers" must be an object)");
  std::map<std::string, std::string> headers;
  for (const auto& header : given.items()) {
    const Json& json = header.value();
    std::string value = json.is_string() ? json.get<std::string>() : Dump(json);
    if (!IsHeader(header.key(), value)) {
      fields.Fail(absl::StrCat("invalid header ", Dump(header.key())));
    }
    headers[absl::AsciiStrToLower(header.key())] = std::move(value);
  }
  return headers;
}

std::optional<ToolCall> ReadToolCall(Fields& fields) {
  const std::optional<std::string> name = fields.String("tool");
  const std::optional<Json> input = fields.Any("input");
  const std::optional<std::string> name_space = fields.String("namespace");
  if (name) {
    return ToolCall{*name, input.value_or(Json::object()), name_space.value_or("")};
  }
  if (input || name_space) fields.Require("tool");
  return std::nullopt;
}

Cut ReadCut(Fields& fields) {
  const std::optional<std::string> cut = fields.String("cut");
  if (cut == "clean") return Cut::kClean;
  if (cut == "drop") return Cut::kDrop;
  if (cut) fields.Fail(R"("cut" must be "clean" or "drop")");
  return Cut::kNone;
}

Usage ReadReplyUsage(Fields& fields) {
  const std::optional<Json> given = fields.Any("usage");
  if (!given) return kDefaultUsage;
  Fields buckets(*given);
  const Usage usage = ReadUsage(buckets);
  if (const absl::Status status = buckets.Finish(); !status.ok()) {
    fields.Fail(absl::StrCat("usage: ", status.message()));
  }
  return usage;
}

absl::StatusOr<Reply> ParseReply(const Json& entry) {
  Fields fields(entry);
  Reply reply{.text = fields.String("text"),
              .shell = fields.String("shell"),
              .tool = ReadToolCall(fields),
              .status = fields.Integer("status", 400, 599),
              .headers = ReadHeaders(fields),
              .stop_reason = fields.String("stop"),
              .cut = ReadCut(fields),
              .delay_seconds = fields.Seconds("delay").value_or(0),
              .usage = ReadReplyUsage(fields)};
  if (!reply.text && !reply.shell && !reply.tool && !reply.status) {
    fields.Fail(R"(a reply needs "text", "shell", "tool" or "status")");
  }
  if (reply.shell && reply.tool) {
    fields.Fail(R"(give "shell" or "tool", not both)");
  }
  if (reply.status && (reply.shell || reply.tool || reply.stop_reason || reply.cut != Cut::kNone)) {
    fields.Fail(R"("status" excludes "shell", "tool", "stop" and "cut")");
  }
  if (absl::Status status = fields.Finish(); !status.ok()) return status;
  return reply;
}

}  // namespace

absl::StatusOr<std::vector<Reply>> LoadReplies(const std::string& path) {
  const absl::StatusOr<Json> list = ReadJsonList(path);
  if (!list.ok()) return list.status();
  if (list->empty()) {
    return absl::InvalidArgumentError(path + ": the script has no replies");
  }
  std::vector<Reply> replies;
  for (const Json& entry : *list) {
    absl::StatusOr<Reply> reply = ParseReply(entry);
    if (!reply.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": reply ", replies.size() + 1, ": ", reply.status().message()));
    }
    replies.push_back(*std::move(reply));
  }
  return replies;
}

}  // namespace perch::fakes
