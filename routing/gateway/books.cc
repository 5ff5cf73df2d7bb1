#include "routing/gateway/books.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kBytesPerToken = 4;
// A client could otherwise grow the account without bound.
constexpr size_t kMaxModels = 64;

// What to hold against a limit for a call whose usage never came.
TokenCounts Estimate(const ModelReply& reply, size_t request_bytes) {
  TokenCounts tokens = reply.tokens;
  if (tokens.input + tokens.cache_read + tokens.cache_write == 0) {
    tokens.input = request_bytes / kBytesPerToken;
  }
  size_t reply_bytes = 0;
  for (const ReplyPart& part : reply.parts) reply_bytes += part.content.size();
  tokens.output = std::max<uint64_t>(tokens.output, reply_bytes / kBytesPerToken);
  return tokens;
}

}  // namespace

void RaiseEffect(v1::ProxyEffect effect, v1::Traffic& traffic) {
  constexpr std::array kOrder = {v1::PROXY_EFFECT_BYPASSED, v1::PROXY_EFFECT_FORWARDED_NOTHING,
                                 v1::PROXY_EFFECT_PASSED_THROUGH, v1::PROXY_EFFECT_UNWITNESSED,
                                 v1::PROXY_EFFECT_EXERCISED};
  if (std::ranges::find(kOrder, effect) > std::ranges::find(kOrder, traffic.effect())) {
    traffic.set_effect(effect);
  }
}

void AddLatency(absl::Duration added, v1::Traffic& traffic) {
  *traffic.mutable_added_latency() = ToProto(FromProto(traffic.added_latency()) + added);
}

Books::Books(const gateway::v1::Plan& plan)
    : files_(plan.directory()),
      spend_limit_micros_(plan.spend_limit_micros()),
      changed_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      stopped_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  PERCH_CHECK(changed_.valid() && stopped_.valid());
  for (const auto& [model, price] : plan.prices()) {
    prices_[model] = {price.input(), price.cache_read(), price.cache_write(), price.output()};
  }
}

uint64_t Books::AddRequest() {
  uint64_t turn = 0;
  Update([&](v1::Traffic& traffic) {
    turn = traffic.requests() + 1;
    traffic.set_requests(turn);
  });
  return turn;
}

void Books::AddUsage(const std::string& model, const ModelReply& reply, size_t request_bytes) {
  // A provider may answer under a name that has no price, where the one that was asked for has.
  const bool as_asked = reply.model.empty() || FindPrice(prices_, reply.model) == nullptr;
  std::string name = OneLine(as_asked && !model.empty() ? model : reply.model, 200);
  const Price* price = FindPrice(prices_, name);
  Update([&](v1::Traffic& traffic) {
    if (price != nullptr) {
      const TokenCounts due =
          reply.tokens_are_final ? reply.tokens : Estimate(reply, request_bytes);
      spent_micros_ += price->input * due.input + price->cache_read * due.cache_read +
                       price->cache_write * due.cache_write + price->output * due.output;
    }
    if (!reply.tokens_are_final) traffic.set_unmetered_calls(traffic.unmetered_calls() + 1);
    const TokenCounts& tokens = reply.tokens;
    if (!reply.tokens_are_final && tokens.input + tokens.cache_read + tokens.cache_write == 0)
      return;
    auto& by_model = *traffic.mutable_usage_by_model();
    if (by_model.size() >= kMaxModels && !by_model.contains(name)) name = "other";
    if (!by_model.contains(name) && tokens.cache_read > 0) {
      (*traffic.mutable_inherited_cache_tokens())[name] = tokens.cache_read;
    }
    v1::Usage& usage = by_model[name];
    usage.set_input_tokens(usage.input_tokens() + tokens.input);
    usage.set_cache_read_tokens(usage.cache_read_tokens() + tokens.cache_read);
    usage.set_cache_write_tokens(usage.cache_write_tokens() + tokens.cache_write);
    usage.set_output_tokens(usage.output_tokens() + tokens.output);
    usage.set_basis(v1::USAGE_BASIS_REPORTED);
  });
}

bool Books::MayCall(const std::string& model) {
  const std::lock_guard lock(mutex_);
  if (spend_limit_micros_ != 0 && FindPrice(prices_, model) == nullptr) {
    StopLocked({v1::EXIT_REASON_SPEND_LIMIT,
                absl::StrFormat("the model \"%s\" has no price, so its spend limit cannot be kept: "
                                "add it under [prices]",
                                OneLine(model, 100))});
  } else if (spend_limit_micros_ != 0 && spent_micros_ >= spend_limit_micros_) {
    StopLocked({v1::EXIT_REASON_SPEND_LIMIT,
                absl::StrFormat("stopped at its spend limit of $%.10g, having spent $%.6g",
                                ToUsd(spend_limit_micros_), spent_micros_ / 1e6)});
  }
  return account_.stop_reason() == v1::EXIT_REASON_UNSPECIFIED;
}

void Books::Stop(const Verdict& verdict) {
  const std::lock_guard lock(mutex_);
  StopLocked(verdict);
}

void Books::StopForViolation(const Verdict& verdict, const Evidence& evidence) {
  const std::lock_guard lock(mutex_);
  if (account_.traffic().has_violation()) return;
  // The verdict stands even if the disk has no room for its evidence.
  PublishFile(files_.evidence_before(), evidence.before).IgnoreError();
  PublishFile(files_.evidence_after(), evidence.after).IgnoreError();
  v1::Violation& violation = *account_.mutable_traffic()->mutable_violation();
  violation.set_turn(evidence.turn);
  violation.set_reason(verdict.reason);
  StopLocked(verdict);
}

void Books::StopLocked(const Verdict& verdict) {
  MarkChanged();
  if (account_.stop_reason() != v1::EXIT_REASON_UNSPECIFIED) return;
  account_.set_stop_reason(verdict.reason);
  account_.set_stop_detail(ToValidUtf8(verdict.detail));
  eventfd_write(stopped_.get(), 1);
}

v1::ExitReason Books::stop_reason() const {
  const std::lock_guard lock(mutex_);
  return account_.stop_reason();
}

void Books::MarkChanged() {
  if (std::exchange(is_saved_, false)) eventfd_write(changed_.get(), 1);
}

absl::Status Books::Save(bool complete) {
  gateway::v1::Account account;
  {
    const std::lock_guard lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(changed_.get(), &ignored);
    is_saved_ = true;
    account = account_;
  }
  account.set_complete(complete);
  return files_.WriteAccount(account);
}

}  // namespace perch
