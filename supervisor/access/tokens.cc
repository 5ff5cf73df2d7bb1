#include "supervisor/access/tokens.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/sha256.h"
#include "base/stored_message.h"
#include "base/text.h"
#include "policy/tenant.h"
#include "supervisor/access/certificates.h"

namespace perch {
namespace {

using store::v1::TokenRecord;

// So that a list of them fits one response.
constexpr size_t kMaxTokens = 10'000;
constexpr absl::Duration kMaxLifetime = absl::Hours(24 * 365 * 100);

absl::Status RateLimitError(absl::string_view limit) {
  return absl::ResourceExhaustedError(absl::StrCat("rate limit: ", limit));
}

absl::StatusOr<std::string> TenantOf(const v1::CreateTokenRequest& request) {
  const bool is_operator = request.role() == v1::ROLE_OPERATOR;
  if (!is_operator && !request.all_tenants()) return ResolveTenant(request.tenant());
  if (request.role() == v1::ROLE_ORCHESTRATOR) {
    return absl::InvalidArgumentError("an orchestrator has one tenant");
  }
  if (request.tenant().empty()) return "";
  return absl::InvalidArgumentError(
      is_operator ? "an operator acts for every tenant, so give no tenant (nor PERCH_TENANT)"
                  : "name one tenant or ask for all, not both");
}

absl::StatusOr<v1::Token> DescribeToken(const v1::CreateTokenRequest& request) {
  if (!IsTenantName(request.name())) {
    return absl::InvalidArgumentError(absl::StrCat("a token's name ", kTenantNameRule));
  }
  if (request.role() == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(request.role())) {
    return absl::InvalidArgumentError("the role must be viewer, orchestrator or operator");
  }
  v1::Token token;
  token.set_id(RandomId());
  token.set_name(request.name());
  token.set_role(request.role());
  PERCH_ASSIGN_OR_RETURN(*token.mutable_tenant(), TenantOf(request));
  token.set_all_tenants(token.tenant().empty());
  const absl::Time now = absl::Now();
  absl::Time expiry = absl::InfiniteFuture();
  if (request.has_lifetime()) {
    const absl::Duration lifetime = FromProto(request.lifetime());
    if (lifetime <= absl::ZeroDuration() || lifetime > kMaxLifetime) {
      return absl::InvalidArgumentError("the lifetime must be above zero, and at most 100 years");
    }
    expiry = now + lifetime;
  }
  if (!request.certificate().empty()) {
    const absl::StatusOr<CertificateFacts> facts = ReadCertificate(request.certificate());
    if (!facts.ok()) return WithContext("the certificate", facts.status());
    if (!facts->fits_client) {
      return absl::InvalidArgumentError(
          "that is an authority's certificate; admit each client's own, whoever issued it");
    }
    if (facts->expire_time <= now) return absl::InvalidArgumentError("the certificate has expired");
    token.set_certificate_sha256(facts->sha256);
    expiry = std::min(expiry, facts->expire_time);
  }
  *token.mutable_create_time() = ToProto(now);
  if (expiry != absl::InfiniteFuture()) *token.mutable_expire_time() = ToProto(expiry);
  return token;
}

}  // namespace

absl::Status LiveToken::CheckValid() const {
  if (revoked_) return absl::UnauthenticatedError("the token was revoked");
  if (token().has_expire_time() && FromProto(token().expire_time()) <= absl::Now()) {
    return absl::UnauthenticatedError(absl::StrCat("the token ", token().name(), " has expired"));
  }
  return absl::OkStatus();
}

absl::Status LiveToken::CountCall(uint32_t per_second, absl::Time now) {
  const absl::Time furthest = now + absl::Seconds(1);
  const std::lock_guard lock(mutex_);
  // The upper bound matters only after the clock was set back.
  paid_until_ = std::clamp(paid_until_, now, furthest);
  const absl::Time next = paid_until_ + absl::Seconds(1) / per_second;
  if (next > furthest) {
    return RateLimitError(absl::StrCat(per_second, " calls a second (api.requests_per_second)"));
  }
  paid_until_ = next;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<void>> LiveToken::OpenCall(uint32_t limit) {
  const std::lock_guard lock(mutex_);
  if (std::cmp_greater(open_calls_.use_count(), limit)) {
    return RateLimitError(absl::StrCat(limit, " calls at once (api.max_open_calls)"));
  }
  // Wrapped, so that copies of the result count once.
  return std::make_shared<std::shared_ptr<void>>(open_calls_);
}

absl::Status TokenRegistry::Load() {
  const std::lock_guard lock(mutex_);
  return ScanMessages<TokenRecord>(database_, kTokenPrefix, "", [this](TokenRecord record) {
    Add(std::move(record));
    return true;
  });
}

void TokenRegistry::Add(TokenRecord record) {
  // An empty id stands for the socket's owner.
  if (record.token().id().empty()) record.mutable_token()->set_id(DerivedId(record.sha256()));
  const auto live = std::make_shared<LiveToken>(std::move(record));
  by_name_[live->token().name()] = by_sha256_[live->sha256()] = by_id_[live->id()] = live;
}

absl::Status TokenRegistry::Refresh(const std::string& name) {
  const std::lock_guard lock(mutex_);
  PERCH_ASSIGN_OR_RETURN(auto stored, LoadMessage<TokenRecord>(database_, kTokenPrefix + name));
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    const std::shared_ptr<LiveToken> live = known->second;
    if (stored && stored->token().id() == live->id()) return absl::OkStatus();
    live->Revoke();
    // Its certificate may be another name's by now.
    std::erase_if(by_sha256_, [&live](const auto& entry) { return entry.second == live; });
    by_id_.erase(live->id());
    by_name_.erase(known);
  }
  if (stored) Add(*std::move(stored));
  return absl::OkStatus();
}

void TokenRegistry::RevokeAllBut(const std::set<std::string>& ids) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, live] : by_id_) {
    if (!ids.contains(id)) live->Revoke();
  }
}

absl::Status TokenRegistry::CheckRoomFor(const TokenRecord& record) const {
  const std::lock_guard lock(mutex_);
  const std::string& name = record.token().name();
  if (by_name_.contains(name)) {
    return absl::AlreadyExistsError(
        absl::StrCat("there is a token ", name, "; revoke it, or choose another name"));
  }
  if (const auto same = by_sha256_.find(record.sha256()); same != by_sha256_.end()) {
    return absl::AlreadyExistsError(
        absl::StrCat("the token ", same->second->token().name(), " has this certificate"));
  }
  if (by_name_.size() < kMaxTokens) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("there are ", kMaxTokens, " tokens already"));
}

absl::StatusOr<v1::CreateTokenResponse> TokenRegistry::Create(const v1::CreateTokenRequest& request,
                                                              const BatchWriter& write) {
  v1::CreateTokenResponse response;
  PERCH_ASSIGN_OR_RETURN(*response.mutable_token(), DescribeToken(request));
  TokenRecord record;
  *record.mutable_token() = response.token();
  record.set_sha256(response.token().certificate_sha256());
  if (record.sha256().empty()) {
    // 200 random bits, so a fast hash without a salt is safe.
    response.set_secret(absl::StrCat("perchkey_", RandomId(), RandomId()));
    record.set_sha256(Sha256Hex(response.secret()));
  }
  PERCH_RETURN_IF_ERROR(CheckRoomFor(record));
  Batch batch;
  batch.Put(kTokenPrefix + request.name(), record.SerializeAsString());
  PERCH_RETURN_IF_ERROR(write(batch));
  PERCH_RETURN_IF_ERROR(Refresh(request.name()));
  return response;
}

absl::StatusOr<v1::Token> TokenRegistry::Revoke(const std::string& name, const BatchWriter& write) {
  std::unique_lock lock(mutex_);
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    return absl::NotFoundError(absl::StrCat("no token has the name \"", OneLine(name, 80), "\""));
  }
  const std::shared_ptr<LiveToken> live = found->second;
  lock.unlock();
  // First, so that a full disk keeps no token alive.
  live->Revoke();
  Batch batch;
  batch.Delete(kTokenPrefix + name);
  PERCH_RETURN_IF_ERROR(
      WithContext("only this daemon refuses the token, and only until it restarts", write(batch)));
  PERCH_RETURN_IF_ERROR(Refresh(name));
  return live->token();
}

v1::ListTokensResponse TokenRegistry::List() const {
  v1::ListTokensResponse list;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, live] : by_name_) *list.add_tokens() = live->token();
  return list;
}

absl::StatusOr<std::shared_ptr<LiveToken>> TokenRegistry::FindByHash(
    const std::string& sha256) const {
  return FindIn(by_sha256_, sha256);
}

absl::StatusOr<std::shared_ptr<LiveToken>> TokenRegistry::FindById(const std::string& id) const {
  return FindIn(by_id_, id);
}

absl::StatusOr<std::shared_ptr<LiveToken>> TokenRegistry::FindIn(const Index& index,
                                                                 const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = index.find(key);
  if (found == index.end()) {
    return absl::UnauthenticatedError("the token or certificate is unknown, or was revoked");
  }
  PERCH_RETURN_IF_ERROR(found->second->CheckValid());
  return found->second;
}

}  // namespace perch
