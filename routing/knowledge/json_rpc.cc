#include "routing/knowledge/json_rpc.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace perch {

SourceAnswer SourceAnswer::Of(JsonSpan response) {
  const bool is_error = static_cast<bool>(response["error"]);
  const JsonSpan value = response[is_error ? "error" : "result"];
  if (!value.is_object())
    return Unknown(BadAnswer("its response has neither a result nor an error"));
  SourceAnswer answer{v1::CALL_OUTCOME_ANSWERED, std::string(value.raw()), is_error};
  if (!is_error) return answer;
  if (int code = 0; !absl::SimpleAtoi(value["code"].raw(), &code)) {
    answer.fault = BadAnswer("it answered with an error");
  } else if (code != kInvalidParameters) {
    answer.fault = BadAnswer(absl::StrCat("it answered with error ", code));
  }
  return answer;
}

bool IsKnownMcpVersion(absl::string_view version) {
  return version == kLatestMcpVersion || version == "2025-06-18" || version == "2025-03-26" ||
         version == "2024-11-05";
}

std::string RpcRequest(uint64_t id, absl::string_view method, absl::string_view parameters) {
  std::string line = absl::StrCat(R"({"jsonrpc":"2.0","id":)", id, R"(,"method":)",
                                  JsonQuote(method), R"(,"params":)", parameters, "}");
  // In JSON these are only ever between values.
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return line;
}

std::string InitializeParameters() {
  return absl::Substitute(
      R"({"protocolVersion":"$0","capabilities":{},"clientInfo":{"name":"perch","version":"1"}})",
      kLatestMcpVersion);
}

absl::StatusOr<std::string> AgreedVersion(SourceAnswer answer) {
  PERCH_RETURN_IF_ERROR(answer.fault);
  std::string version = JsonDocument(std::move(answer.json)).root()["protocolVersion"].Text();
  if (IsKnownMcpVersion(version)) return version;
  return BadAnswer("it agrees to no version of MCP that perch knows");
}

std::string InitializedNotification() {
  return R"({"jsonrpc":"2.0","method":"notifications/initialized"})";
}

std::string CancelNotification(uint64_t id) {
  return absl::Substitute(
      R"({"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":$0}})", id);
}

std::string ResponseToServer(JsonSpan request) {
  return RpcResponse(request["id"].raw(), request["method"].Text() == "ping"
                                              ? RpcResult("{}")
                                              : RpcError(kMethodNotFound, "unknown method"));
}

std::string RpcResult(absl::string_view json) { return absl::StrCat(R"("result":)", json); }

std::string RpcError(int code, absl::string_view message) {
  return absl::Substitute(R"("error":{"code":$0,"message":$1})", code, JsonQuote(message));
}

std::string TextPart(absl::string_view text) {
  return absl::StrCat(R"({"type":"text","text":)", JsonQuote(text), "}");
}

std::string TextResult(absl::string_view text, bool is_error) {
  return RpcResult(absl::Substitute(R"({"content":[$0],"isError":$1})", TextPart(text), is_error));
}

std::string RpcResponse(absl::string_view id, absl::string_view member) {
  return absl::StrCat(R"({"jsonrpc":"2.0","id":)", id, ",", member, "}");
}

}  // namespace perch
