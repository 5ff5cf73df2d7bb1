#include "routing/gateway/outer_side.h"

#include "absl/strings/str_cat.h"
#include "routing/gateway/relay.h"

namespace perch {

void OuterSide::Serve(HttpStream& proxy, HttpHead head) {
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
  LookForViolation(*exchange, head, request);
  if (!books_.MayCall(request.model())) return Refuse(proxy, 503, "the session has been stopped");
  Forward(proxy, *exchange, std::move(head), request);
}

void OuterSide::LookForViolation(const Exchange& exchange, const HttpHead& head,
                                 const ModelRequest& request) {
  std::optional<Verdict> verdict = exchange.head.Check(head);
  if (!verdict && !absl::StartsWith(head.target, absl::StrCat("/", exchange.provider_name, "/"))) {
    verdict = {v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED,
               "the proxy sent the request's credential to another provider"};
  }
  if (verdict) {
    return books_.StopForViolation(*verdict,
                                   {exchange.turn, exchange.head.Describe(exchange.head.shielded()),
                                    secrets_.Mask(exchange.head.Describe(head))});
  }
  verdict = exchange.content.Check(request);
  if (!verdict) return;
  const ModelRequest& sent = exchange.content.shielded();
  witness_.NoteChanges(exchange.turn, RequestDiff(sent, request));
  books_.StopForViolation(*verdict, {exchange.turn, sent.body(), secrets_.Mask(request.body())});
}

void OuterSide::Forward(HttpStream& proxy, Exchange& exchange, HttpHead head,
                        const ModelRequest& request) {
  const auto was_accepted = [&exchange] {
    return exchange.log.With([](const auto& calls) { return calls.LatestReply() != nullptr; });
  };
  const bool follows_accepted_call = was_accepted();
  const bool is_first = exchange.log.With([](const auto& calls) { return calls.all.empty(); });
  const ModelRequest& sent = exchange.content.shielded();
  std::optional<RequestDiff> diff;
  const ModelCall call{
      .api = sent.api(),
      .model = request.model(),
      .bytes_before = is_first ? exchange.content.original_bytes() : 0,
      .books = books_,
      .log = exchange.log,
      .secrets = &secrets_,
      .meanwhile = [&] { witness_.NoteChanges(exchange.turn, diff.emplace(sent, request)); },
      // A proxy may go on waiting for a reply that nobody wants.
      .check = [&] { return exchange.is_over ? absl::CancelledError() : absl::OkStatus(); }};
  head = exchange.head.Restore(std::move(head));
  head.target = exchange.provider.TargetFor(head.target);
  proxy.socket().set_patience({.limit = watch_.hang_timeout()});
  const absl::Status relayed = Relay(proxy, exchange.provider.client(), std::move(head),
                                     exchange.content.Restore(request), call);
  if (absl::IsDeadlineExceeded(relayed)) watch_.OnFault(relayed);
  // The agent's next request builds on no refused call, and on no retrieval round.
  if (diff && !follows_accepted_call && was_accepted()) {
    witness_.NoteCached(exchange.turn, *std::move(diff));
  }
}

}  // namespace perch
