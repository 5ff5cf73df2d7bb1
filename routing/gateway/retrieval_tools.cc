#include "routing/gateway/retrieval_tools.h"

#include "absl/strings/substitute.h"
#include "routing/knowledge/json_rpc.h"

namespace perch {

std::string RetrievalTools::ListTools() const {
  return absl::Substitute(
      R"([{"name":$0,"description":$1,"annotations":{"readOnlyHint":true},)"
      R"("inputSchema":{"type":"object","properties":{$2:{"type":"string"}},"required":[$2]}}])",
      JsonQuote(tool_.name), JsonQuote(tool_.description), JsonQuote(tool_.parameter));
}

std::string RetrievalTools::CallTool(const std::string& name, JsonSpan arguments,
                                     const std::atomic<bool>&) {
  if (name != tool_.name) return RpcError(kInvalidParameters, "the only tool is " + tool_.name);
  const std::string handle = arguments[tool_.parameter].Text();
  if (handle.empty()) return TextResult(tool_.parameter + " is missing", /*is_error=*/true);
  const absl::StatusOr<std::string> original = proxy_.kind().Retrieve(proxy_.client(), handle);
  return TextResult(original.ok() ? *original : original.status().message(), !original.ok());
}

}  // namespace perch
