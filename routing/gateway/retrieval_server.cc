#include "routing/gateway/retrieval_server.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "routing/gateway/relay.h"

namespace perch {
namespace {

constexpr size_t kMaxMessageBytes = 1 << 20;

std::string Error(int code, absl::string_view message) {
  return absl::Substitute(R"("error":{"code":$0,"message":$1})", code, JsonQuote(message));
}

std::string Greet(JsonSpan parameters) {
  absl::string_view version = parameters["protocolVersion"].word();
  if (version != "2025-03-26" && version != "2025-06-18") version = "2025-11-25";
  return absl::Substitute(R"("result":{"protocolVersion":"$0","capabilities":{"tools":{}},)"
                          R"("serverInfo":{"name":"perch","version":"1"}})",
                          version);
}

std::string ListTools(const RetrievalTool& tool) {
  return absl::Substitute(
      R"("result":{"tools":[{"name":$0,"description":$1,"annotations":{"readOnlyHint":true},)"
      R"("inputSchema":{"type":"object","properties":{$2:{"type":"string"}},"required":[$2]}}]})",
      JsonQuote(tool.name), JsonQuote(tool.description), JsonQuote(tool.parameter));
}

std::string CallTool(JsonSpan parameters, ProxyProcess& proxy) {
  const RetrievalTool tool = proxy.kind().retrieval_tool();
  if (parameters["name"].word() != tool.name) {
    return Error(-32602, absl::StrCat("the only tool is ", tool.name));
  }
  const std::string handle = parameters["arguments"][tool.parameter].Text();
  const absl::StatusOr<std::string> original =
      handle.empty() ? absl::InvalidArgumentError(absl::StrCat(tool.parameter, " is missing"))
                     : proxy.kind().Retrieve(proxy.client(), handle);
  return absl::Substitute(R"("result":{"content":[{"type":"text","text":$0}],"isError":$1})",
                          JsonQuote(original.ok() ? *original : original.status().message()),
                          !original.ok());
}

// The "result" or "error" member of the response.
std::string Answer(JsonSpan message, ProxyProcess& proxy) {
  const std::string method = message["method"].Text();
  if (method == "initialize") return Greet(message["params"]);
  if (method == "ping") return R"("result":{})";
  if (method == "tools/list") return ListTools(proxy.kind().retrieval_tool());
  if (method == "tools/call") return CallTool(message["params"], proxy);
  return Error(-32601, "unknown method");
}

}  // namespace

void ServeRetrieval(HttpStream& client, const HttpHead& head, ProxyProcess& proxy) {
  if (head.method != "POST") {
    return client.SendResponse({.status = 405, .fields = {{"Allow", "POST"}}}, "").IgnoreError();
  }
  absl::StatusOr<std::string> body = client.ReadBody(kMaxMessageBytes);
  if (!body.ok()) return Refuse(client, 413, body.status().message());
  const JsonDocument document(*std::move(body));
  const JsonSpan message = document.root();
  const JsonSpan id = message["id"];
  // A notification, or a response.
  if (message && (!id || !message["method"])) {
    return client.SendResponse({.status = 202}, "").IgnoreError();
  }
  const std::string response =
      absl::StrCat(R"({"jsonrpc":"2.0","id":)", id ? id.raw() : "null", ",",
                   message ? Answer(message, proxy) : Error(-32700, "not a JSON object"), "}");
  const HttpHead response_head{.status = message ? 200 : 400,
                               .fields = {{"Content-Type", "application/json"}}};
  client.SendResponse(response_head, response).IgnoreError();
}

}  // namespace perch
