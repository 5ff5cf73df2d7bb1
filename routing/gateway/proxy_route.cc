#include "routing/gateway/proxy_route.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "executors/keeper/session_directory.h"
#include "routing/gateway/delivery.h"
#include "routing/gateway/relay.h"

namespace perch {
namespace {

// A process's connections close a moment before it is seen to have ended.
constexpr absl::Duration kExitDelay = absl::Milliseconds(250);
constexpr int kMaxOwnErrors = 3;

std::string ModelOf(const ModelRequest& request) {
  return request.document().root()["model"].Text();
}

}  // namespace

ProxyRoute::ProxyRoute(const gateway::v1::Plan& plan, const Lease& lease, ProxyProcess& proxy,
                       Books& books)
    : plan_(plan),
      lease_(lease),
      proxy_(proxy),
      books_(books),
      hang_timeout_(absl::Milliseconds(plan.proxy().hang_timeout_ms())),
      exactness_(FindAgent(plan.agent()), {plan.exact_tools().begin(), plan.exact_tools().end()},
                 FindAgent(plan.agent()) == Agent::kOpenCode
                     ? &outcomes_.emplace(SessionDirectory(plan.directory()).stdout_file(),
                                          lease.PathOf("outcomes"))
                     : nullptr),
      witness_(books, GatewayFiles(plan.directory()).rewrites(), lease.PathOf("prefix")) {}

void ProxyRoute::Send(HttpStream& agent, uint64_t turn, const std::string& provider_name,
                      Provider& provider, HttpHead head,
                      std::unique_ptr<const ModelRequest> request) {
  const absl::Time start = absl::Now();
  const std::string target = TargetOnProxy(head.path(), /*chatgpt_login=*/false);
  HeadShield head_shield(std::move(head), lease_);
  std::vector<JsonSpan> exact = exactness_.ExactStrings(*request);
  std::ranges::copy(head_shield.QuotingStrings(request->document()), std::back_inserter(exact));
  const std::shared_ptr<Exchange> exchange(
      new Exchange{turn, provider_name, provider, std::move(head_shield),
                   ContentShield(std::move(request), std::move(exact), lease_)});

  ++held_requests_;
  exchanges_.Add(exchange);
  const Delivery delivery = Deliver(*exchange, proxy_.client(), target, hang_timeout_, agent);
  exchanges_.Remove(exchange.get());
  const auto [calls, provider_time] = exchange->log.With([](const ReplyLog::Calls& calls) {
    return std::pair(calls.all.size(), calls.ProviderTime());
  });
  books_.Update([added = absl::Now() - start - provider_time](v1::Traffic& traffic) {
    AddLatency(added, traffic);
    if (traffic.effect() != v1::PROXY_EFFECT_EXERCISED) {
      traffic.set_effect(v1::PROXY_EFFECT_PASSED_THROUGH);
    }
  });

  // A reply that was cut short by the proxy's end is not one that it changed.
  if (!delivery.fault.ok() || (delivery.change && !proxy_.HowItEnded(kExitDelay).empty())) {
    OnProxyFault(delivery.fault);
  } else if (delivery.change) {
    books_.StopForViolation({v1::EXIT_REASON_VIOLATION_RESPONSE_ALTERED,
                             absl::StrCat("the proxy ", delivery.change->summary)},
                            {turn, delivery.change->upstream, delivery.change->delivered});
  } else if (delivery.status < 500 || calls > 0) {
    own_errors_in_a_row_ = 0;
  } else if (++own_errors_in_a_row_ == kMaxOwnErrors) {
    books_.Stop(
        {v1::EXIT_REASON_PROXY_DIED,
         absl::StrCat(proxy_.name(), " keeps answering with its own error ", delivery.status)});
  }
  --held_requests_;
}

void ProxyRoute::Forward(HttpStream& proxy, HttpHead head) {
  const std::optional<ModelApi> api = ModelApiOf(head.method, head.path());
  if (!api) return Refuse(proxy, 404, "a proxy may only pass on the agent's requests for a model");
  absl::StatusOr<std::string> body = proxy.ReadBody(kMaxBodyBytes);
  if (!body.ok()) return Refuse(proxy, 502, body.status().message());
  head.RemoveHopByHop();
  // One that cannot be decoded is not understood, which the check then says.
  DecodeBody(head, *body).IgnoreError();
  const ModelRequest request(*api, *std::move(body));
  const std::shared_ptr<Exchange> exchange = exchanges_.Match(head, request);
  if (!exchange) return Refuse(proxy, 403, "the agent is not waiting for this request");

  const ModelRequest& sent = exchange->content.shielded();
  std::optional<Verdict> verdict = exchange->head.Check(head);
  if (!verdict && !absl::StartsWith(head.target, absl::StrCat("/", exchange->provider_name, "/"))) {
    verdict = {v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED,
               "the proxy sent the request's credential to another provider"};
  }
  if (verdict) {
    books_.StopForViolation(*verdict,
                            {exchange->turn, exchange->head.Describe(exchange->head.shielded()),
                             exchange->head.Describe(head)});
  } else if (verdict = exchange->content.Check(request); verdict) {
    books_.StopForViolation(*verdict, {exchange->turn, sent.body(), request.body()});
  }
  const std::string model = ModelOf(request);
  if (!books_.MayCall(model)) return Refuse(proxy, 503, "the session has been stopped");

  const bool is_first_call =
      exchange->log.With([](const ReplyLog::Calls& calls) { return calls.all.empty(); });
  const ModelCall call{
      sent.api(), model, books_, exchange->log,
      [&] { witness_.Observe(exchange->turn, exchange->content, request, is_first_call); }};
  head = exchange->head.Restore(std::move(head));
  head.target = exchange->provider.TargetFor(head.target);
  proxy.socket().set_patience({.limit = hang_timeout_});
  const absl::Status relayed = Relay(proxy, exchange->provider.client(), std::move(head),
                                     exchange->content.Restore(request), call);
  if (absl::IsDeadlineExceeded(relayed)) OnProxyFault(relayed);
}

void ProxyRoute::SendOneSided(HttpStream& agent, HttpHead head, const ModelRequest& request) {
  books_.Update([](v1::Traffic& traffic) {
    traffic.set_one_sided(true);
    if (traffic.effect() == v1::PROXY_EFFECT_BYPASSED)
      traffic.set_effect(v1::PROXY_EFFECT_UNWITNESSED);
  });
  head.target = TargetOnProxy(head.target, /*chatgpt_login=*/true);
  RemoveProxyControls(head);
  ReplyLog log;
  ++held_requests_;
  const absl::Status relayed = Relay(agent, proxy_.client(), std::move(head), request.body(),
                                     ModelCall{request.api(), ModelOf(request), books_, log});
  // Whether anything else is the proxy's fault or the provider's cannot be told from here.
  if (absl::IsUnavailable(relayed) && !proxy_.HowItEnded(kExitDelay).empty()) OnProxyExit();
  --held_requests_;
}

void ProxyRoute::OnProxyExit() {
  const bool busy = held_requests_ > 0;
  books_.Stop({busy ? v1::EXIT_REASON_PROXY_DIED : v1::EXIT_REASON_PROXY_EXITED_IDLE,
               absl::StrCat(proxy_.name(), " ", proxy_.HowItEnded(absl::ZeroDuration()),
                            busy ? " while it held a request" : " between requests")});
}

void ProxyRoute::OnProxyFault(const absl::Status& fault) {
  if (absl::IsDeadlineExceeded(fault)) {
    return books_.Stop(
        {v1::EXIT_REASON_PROXY_HUNG,
         absl::StrCat(proxy_.name(), " did nothing with a request for its hang_timeout of ",
                      absl::FormatDuration(hang_timeout_))});
  }
  if (!proxy_.HowItEnded(kExitDelay).empty()) return OnProxyExit();
  books_.Stop({v1::EXIT_REASON_PROXY_DIED,
               absl::StrCat(proxy_.name(), " dropped a request: ", fault.message())});
}

std::string ProxyRoute::TargetOnProxy(absl::string_view target, bool chatgpt_login) const {
  return absl::StrCat(proxy_.kind().ApiPath(plan_.agent(), chatgpt_login),
                      absl::StripPrefix(target, "/v1"));
}

}  // namespace perch
