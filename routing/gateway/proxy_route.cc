#include "routing/gateway/proxy_route.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "executors/keeper/session_directory.h"
#include "routing/gateway/delivery.h"
#include "routing/gateway/relay.h"

namespace perch {

ProxyRoute::ProxyRoute(const gateway::v1::Plan& plan, const Lease& lease, ProxyProcess& proxy,
                       Books& books)
    : plan_(plan),
      lease_(lease),
      proxy_(proxy),
      books_(books),
      exactness_(FindAgent(plan.agent()), {plan.exact_tools().begin(), plan.exact_tools().end()},
                 FindAgent(plan.agent()) == Agent::kOpenCode
                     ? &outcomes_.emplace(SessionDirectory(plan.directory()).stdout_file(),
                                          lease.PathOf("outcomes"))
                     : nullptr),
      witness_(books, GatewayFiles(plan.directory()).rewrites(), lease.PathOf("prefix")),
      watch_(proxy, books, absl::Milliseconds(plan.proxy().hang_timeout_ms())) {
  for (const std::string& secret : plan.secrets()) secrets_.Add(secret);
}

void ProxyRoute::Send(HttpStream& agent, uint64_t turn, const std::string& provider_name,
                      Provider& provider, HttpHead head,
                      std::unique_ptr<const ModelRequest> request) {
  const absl::Time start = SteadyNow();
  const std::string target = TargetOnProxy(head.path(), /*chatgpt_login=*/false);
  secrets_.AddFrom(head, request->document());
  std::vector<JsonSpan> exact = exactness_.ExactStrings(*request);
  std::ranges::copy(secrets_.QuotingStrings(request->document()), std::back_inserter(exact));
  const std::shared_ptr<Exchange> exchange(
      new Exchange{turn, provider_name, provider, HeadShield(std::move(head), lease_),
                   ContentShield(std::move(request), std::move(exact), lease_)});
  witness_.NoteShielded(exchange->content);

  watch_.BeginRequest();
  exchanges_.Add(exchange);
  const Delivery delivery =
      Deliver(*exchange, proxy_.client(), target, watch_.hang_timeout(), agent);
  exchanges_.Remove(exchange.get());
  exchange->is_over = true;
  const absl::Duration added =
      SteadyNow() - start - exchange->log.With([](auto& calls) { return calls.ProviderTime(); });
  books_.Update([added](v1::Traffic& traffic) { AddLatency(added, traffic); });

  if (!delivery.fault.ok()) {
    watch_.OnFault(delivery.fault);
    // A reply that was cut short by the proxy's end is not one that it changed.
  } else if (delivery.change && (delivery.change->is_whole || !watch_.NoticeExit())) {
    books_.StopForViolation(
        {v1::EXIT_REASON_VIOLATION_RESPONSE_ALTERED, "the proxy " + delivery.change->summary},
        {turn, secrets_.Mask(delivery.change->upstream),
         secrets_.Mask(delivery.change->delivered)});
  }
  watch_.EndRequest();
}

void ProxyRoute::SendOneSided(HttpStream& agent, HttpHead head, const ModelRequest& request) {
  secrets_.AddFrom(head, request.document());
  books_.Update([](v1::Traffic& traffic) {
    traffic.set_one_sided(true);
    RaiseEffect(v1::PROXY_EFFECT_UNWITNESSED, traffic);
  });
  head.target = TargetOnProxy(head.target, /*chatgpt_login=*/true);
  RemoveProxyControls(head);
  ReplyLog log;
  watch_.BeginRequest();
  const absl::Status relayed =
      Relay(agent, proxy_.client(), std::move(head), request.body(),
            ModelCall{request.api(), request.model(), request.body().size(), books_, log});
  // Whether anything else is the proxy's fault or the provider's cannot be told from here.
  if (absl::IsUnavailable(relayed)) watch_.NoticeExit();
  watch_.EndRequest();
}

std::string ProxyRoute::TargetOnProxy(absl::string_view target, bool chatgpt_login) const {
  return absl::StrCat(proxy_.kind().ApiPath(plan_.agent(), chatgpt_login),
                      absl::StripPrefix(target, "/v1"));
}

}  // namespace perch
