#include "executors/agents/recipes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/text.h"

namespace perch {

void AddArguments(std::initializer_list<std::string> arguments, Invocation& invocation) {
  invocation.arguments.insert(invocation.arguments.end(), arguments);
}

void AddExtraArguments(const v1::AgentTask& task, Invocation& invocation) {
  invocation.arguments.insert(invocation.arguments.end(), task.extra_args().begin(),
                              task.extra_args().end());
}

bool HasExtraFlag(const v1::AgentTask& task, std::initializer_list<absl::string_view> flags) {
  return std::any_of(task.extra_args().begin(), task.extra_args().end(),
                     [flags](absl::string_view argument) {
                       const absl::string_view name = argument.substr(0, argument.find('='));
                       return std::find(flags.begin(), flags.end(), name) != flags.end();
                     });
}

std::string AddFile(const std::string& name, std::string content, const InvocationContext& context,
                    Invocation& invocation) {
  invocation.files[name] = std::move(content);
  return JoinPath(context.scratch_directory, name);
}

std::string RedirectOf(const std::string& provider, const InvocationContext& context) {
  std::string url;
  if (ModelUsesGateway(context)) {
    url = context.gateway->url;
  } else if (context.provider_urls.contains(provider)) {
    url = context.provider_urls.at(provider);
  }
  return url.substr(0, url.find_last_not_of('/') + 1);
}

bool ModelUsesGateway(const InvocationContext& context) {
  return context.gateway.has_value() && !context.gateway->url.empty();
}

std::string McpUrlOf(const InvocationContext& context) {
  return context.gateway.has_value() ? ToValidUtf8(context.gateway->mcp_url) : "";
}

absl::Status RefuseBesideKnowledge(absl::string_view argument) {
  return absl::InvalidArgumentError(
      absl::StrCat("the extra argument ", argument,
                   " could add an MCP server, and a session with Memory or Context has no other"));
}

absl::Status CheckAddsNoServer(const v1::AgentTask& task,
                               std::initializer_list<absl::string_view> flags) {
  for (const absl::string_view flag : flags) {
    if (HasExtraFlag(task, {flag})) return RefuseBesideKnowledge(flag);
  }
  return absl::OkStatus();
}

absl::Status CheckServersAreKnown(const ModelRoute& route) {
  if (route.unread_settings.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "perch must turn off the agent's own MCP servers beside Memory or Context, and cannot read ",
      route.unread_settings));
}

std::string Quote(const std::string& text) {
  // DEL is the one character that JSON takes bare and TOML does not.
  return absl::StrReplaceAll(nlohmann::json(ToValidUtf8(text)).dump(), {{"\x7f", "\\u007f"}});
}

}  // namespace perch
