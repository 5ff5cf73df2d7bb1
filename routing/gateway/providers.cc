#include "routing/gateway/providers.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace perch {
namespace {

// Under the minute after which load balancers commonly close an idle connection.
constexpr absl::Duration kMaxIdle = absl::Seconds(45);

}  // namespace

Provider::Provider(const std::string& api_url, const Environment& environment) {
  status_ = [&] {
    absl::StatusOr<Url> url = Url::Parse(api_url);
    PERCH_RETURN_IF_ERROR(WithContext("the provider's URL", url.status()));
    PERCH_ASSIGN_OR_RETURN(std::optional<Url> forward_proxy, ForwardProxyFor(*url, environment));
    client_ = std::make_unique<HttpClient>(*std::move(url), std::move(forward_proxy), kMaxIdle);
    return absl::OkStatus();
  }();
}

std::string Provider::TargetFor(absl::string_view target) const {
  const std::string& base = client_->url().path;
  if (absl::StartsWith(target, "/v1/")) return absl::StrCat(base, target.substr(3));
  return absl::StrCat(absl::StripSuffix(base, "/v1"), target);
}

Providers::Providers(const gateway::v1::Plan& plan) {
  const Environment environment = CurrentEnvironment();
  for (const auto& [name, upstream] : plan.upstreams()) {
    providers_.try_emplace({name, false}, upstream.api_url(), environment);
    if (upstream.chatgpt_url().empty()) continue;
    providers_.try_emplace({name, true}, upstream.chatgpt_url(), environment);
  }
}

Provider* Providers::Find(absl::string_view name, bool chatgpt_login) {
  auto found = providers_.find({std::string(name), chatgpt_login});
  if (found == providers_.end()) found = providers_.find({std::string(name), false});
  return found == providers_.end() ? nullptr : &found->second;
}

}  // namespace perch
