#include "artifacts/caveman/helper_calls.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace perch {
namespace {

using Json = nlohmann::json;

// Not an object if `text` is not JSON.
Json Parse(const std::string& text) { return Json::parse(text, nullptr, false); }

// Null if there is no such member. Values are never copied, since a copy recurses on their depth.
const Json& Member(const Json& object, const char* name) {
  static const Json* const kNull = new Json();
  const auto found = object.find(name);
  return found == object.end() ? *kNull : *found;
}

absl::Status Send(HelperProcess& helper, Json message) {
  message["jsonrpc"] = "2.0";
  return helper.Write(message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

absl::StatusOr<Json> Request(HelperProcess& helper, int id, const char* method, Json params) {
  PERCH_RETURN_IF_ERROR(
      Send(helper, {{"id", id}, {"method", method}, {"params", std::move(params)}}));
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const std::string line, helper.ReadLine());
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    Json reply = Parse(line);
    if (!reply.is_object()) return absl::UnknownError("it wrote a line that is not JSON-RPC");
    if (reply.contains("method")) continue;
    // An error has no id if the helper could not read the request.
    if (const Json& error = Member(reply, "error"); !error.is_null()) {
      const Json& code = Member(error, "code");
      return absl::UnknownError(absl::StrCat("it refused ", method, " with error ",
                                             code.is_number() ? code.dump() : "unknown"));
    }
    if (Member(reply, "id") != id || !Member(reply, "result").is_object()) {
      return absl::UnknownError(absl::StrCat("its reply is not the result of ", method));
    }
    return std::move(reply["result"]);
  }
}

// The text of a tool's result, or null.
const Json& FirstText(const Json& result) {
  const Json& content = Member(result, "content");
  return Member(content.is_array() && !content.empty() ? content.front() : content, "text");
}

absl::StatusOr<std::string> CompressedText(const Json& result) {
  if (Member(result, "isError") == true) {
    return absl::UnknownError("caveman_compress reported an error");
  }
  if (const Json& text = FirstText(result); text.is_string()) {
    const Json report = Parse(text.get_ref<const std::string&>());
    const Json& compressed = Member(report, "compressed");
    if (compressed.is_string()) return compressed.get<std::string>();
  }
  return absl::UnknownError("the result of caveman_compress has no compressed text");
}

absl::StatusOr<Json> CallTool(HelperProcess& helper, const char* tool, Json arguments) {
  const Json greeting = {{"protocolVersion", "2024-11-05"},
                         {"capabilities", Json::object()},
                         {"clientInfo", {{"name", "perch"}, {"version", "1"}}}};
  PERCH_RETURN_IF_ERROR(Request(helper, 1, "initialize", greeting).status());
  PERCH_RETURN_IF_ERROR(Send(helper, {{"method", "notifications/initialized"}}));
  return Request(helper, 2, "tools/call", {{"name", tool}, {"arguments", std::move(arguments)}});
}

}  // namespace

absl::StatusOr<std::string> CallCompress(HelperProcess& helper, std::string text) {
  PERCH_ASSIGN_OR_RETURN(const Json result,
                         CallTool(helper, "caveman_compress", {{"input", std::move(text)}}));
  return CompressedText(result);
}

absl::StatusOr<std::string> CallRetrieve(HelperProcess& helper, const std::string& handle) {
  PERCH_ASSIGN_OR_RETURN(const Json result,
                         CallTool(helper, "caveman_retrieve", {{"recovery_handle", handle}}));
  const Json& text = FirstText(result);
  if (Member(result, "isError") == true || !text.is_string()) {
    return absl::NotFoundError("the proxy has no original under that handle");
  }
  return text.get<std::string>();
}

}  // namespace perch
