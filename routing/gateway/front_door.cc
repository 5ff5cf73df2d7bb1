#include "routing/gateway/front_door.h"

#include <openssl/crypto.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/ids.h"
#include "routing/gateway/relay.h"
#include "routing/gateway/tool_descriptions.h"

namespace perch {
namespace {

constexpr absl::string_view kMcpPath = "/mcp";

bool IsSameSecret(absl::string_view given, absl::string_view secret) {
  return given.size() == secret.size() &&
         CRYPTO_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

// For reading the usage in the answer to a request that is in none of the three.
ModelApi NearestApi(absl::string_view path) {
  return absl::StrContains(path, "/responses") ? ModelApi::kResponses : ModelApi::kChatCompletions;
}

}  // namespace

FrontDoor::FrontDoor(const gateway::v1::Plan& plan, Providers& providers, Books& books,
                     ProxyRoute* route, McpEndpoint* tools)
    : plan_(plan),
      providers_(providers),
      books_(books),
      route_(route),
      tools_(tools),
      path_secret_(RandomId()),
      mcp_token_(RandomId() + RandomId()) {}

keeper::v1::Gateway FrontDoor::Address(int port) const {
  const std::string origin = absl::StrCat("http://127.0.0.1:", port);
  keeper::v1::Gateway address;
  address.set_url(absl::StrCat(origin, "/", path_secret_));
  if (tools_ != nullptr) {
    address.set_mcp_url(absl::StrCat(origin, kMcpPath));
    address.set_mcp_token(mcp_token_);
  }
  return address;
}

void FrontDoor::Serve(HttpStream& client, HttpHead head) {
  if (head.path() == kMcpPath && tools_ != nullptr &&
      IsSameSecret(head.Get("authorization"), "Bearer " + mcp_token_)) {
    return tools_->Serve(client, head);
  }
  // "/SECRET/PROVIDER/REST"
  std::vector<std::string> parts = absl::StrSplit(head.target, absl::MaxSplits('/', 3));
  parts.resize(4);
  if (!IsSameSecret(parts[1], path_secret_)) {
    return Refuse(client, 403, "this gateway serves only its own session");
  }
  Provider* provider = providers_.Find(parts[2], HasChatGptLogin(head));
  if (provider == nullptr) return Refuse(client, 404, "the session has no such provider");
  // On this status a client goes on over plain HTTP at once.
  if (absl::EqualsIgnoreCase(head.Get("upgrade"), "websocket")) {
    return Refuse(client, 426, "WebSockets are not relayed");
  }
  absl::StatusOr<std::string> body = client.ReadBody(kMaxBodyBytes);
  if (!body.ok()) {
    return Refuse(client, absl::IsOutOfRange(body.status()) ? 413 : 400, body.status().message());
  }
  if (!provider->status().ok()) return Refuse(client, 502, provider->status().message());
  head.target = "/" + parts[3];
  head.RemoveHopByHop();
  // The answer to any other POST that names a model may be billed too, as an embedding is.
  const std::optional<ModelApi> api = ModelApiOf(head.method, head.path());
  if (head.method == "POST" && !absl::EndsWith(head.path(), "_tokens")) {
    const absl::Status decoded = DecodeBody(head, *body);
    if (absl::IsOutOfRange(decoded)) return Refuse(client, 413, decoded.message());
    auto request = std::make_unique<const ModelRequest>(api.value_or(NearestApi(head.path())),
                                                        *std::move(body));
    if (api && plan_.shrinks_tools()) {
      request = std::make_unique<const ModelRequest>(*api, WithShortDescriptions(*request));
    }
    if (api || !request->model().empty()) {
      return ServeModelRequest(client, parts[2], *provider, std::move(head), std::move(request));
    }
    body = request->body();
  }
  // Such as a count of tokens. It can hold exact content, and a proxy has no business with it.
  if (books_.stop_reason() != v1::EXIT_REASON_UNSPECIFIED) {
    return Refuse(client, 503, "the session has been stopped");
  }
  head.target = provider->TargetFor(head.target);
  Relay(client, provider->client(), std::move(head), *body).IgnoreError();
}

void FrontDoor::ServeModelRequest(HttpStream& client, const std::string& provider_name,
                                  Provider& provider, HttpHead head,
                                  std::unique_ptr<const ModelRequest> request) {
  const uint64_t turn = books_.AddRequest();
  if (!books_.MayCall(request->model())) return Refuse(client, 503, "the session has been stopped");

  const bool login = HasChatGptLogin(head);
  if (route_ != nullptr && request->understood() && ModelApiOf(head.method, head.path()) &&
      (!login || plan_.proxy().allow_one_sided())) {
    // A proxy would take the login past the user's own upstream, so with one it is shielded.
    if (login && !plan_.upstreams().at(provider_name).chatgpt_url().empty()) {
      return route_->SendOneSided(client, std::move(head), *request);
    }
    return route_->Send(client, turn, provider_name, provider, std::move(head), std::move(request));
  }
  const absl::Time start = SteadyNow();
  ReplyLog log;
  head.target = provider.TargetFor(head.target);
  Relay(client, provider.client(), std::move(head), request->body(),
        ModelCall{request->api(), request->model(), request->body().size(), books_, log})
      .IgnoreError();
  const absl::Duration added =
      SteadyNow() - start - log.With([](auto& calls) { return calls.ProviderTime(); });
  books_.Update([&](v1::Traffic& traffic) {
    if (route_ != nullptr) traffic.set_bypassed_requests(traffic.bypassed_requests() + 1);
    AddLatency(added, traffic);
  });
}

}  // namespace perch
