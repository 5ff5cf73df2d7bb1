#include "supervisor/dashboard/access.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/sha256.h"
#include "base/stored_message.h"

namespace perch {
namespace {

using store::v1::SignInRecord;

constexpr size_t kMaxForOneMaker = 100;
constexpr char kPrefix[] = "sign-in/";
constexpr char kCode[] = "code";
constexpr char kToken[] = "token";

std::string KeyOf(absl::string_view kind, absl::string_view secret) {
  return absl::StrCat(kPrefix, kind, "/", Sha256Hex(secret));
}

bool HasExpired(const SignInRecord& record) {
  return FromProto(record.expire_time()) <= absl::Now();
}

}  // namespace

absl::StatusOr<std::string> DashboardAccess::NewCode(const std::string& maker) {
  return Issue(kCode, kCodeLife, maker, {});
}

absl::StatusOr<std::string> DashboardAccess::Exchange(absl::string_view code) {
  const std::lock_guard lock(exchange_mutex_);
  PERCH_ASSIGN_OR_RETURN(const std::string maker, FindMaker(kCode, code));
  Batch batch;
  batch.Delete(KeyOf(kCode, code));
  return Issue(kToken, kTokenLife, maker, std::move(batch));
}

absl::StatusOr<std::string> DashboardAccess::MakerOf(absl::string_view token) const {
  return FindMaker(kToken, token);
}

absl::Status DashboardAccess::Revoke(const std::optional<std::string>& maker) {
  const std::lock_guard lock(exchange_mutex_);
  Batch batch;
  PERCH_RETURN_IF_ERROR(
      Delete([&maker](const SignInRecord& record) { return !maker || record.token_id() == *maker; },
             batch));
  return database_.Write(batch, Durability::kSynced);
}

absl::StatusOr<std::string> DashboardAccess::FindMaker(absl::string_view kind,
                                                       absl::string_view secret) const {
  PERCH_ASSIGN_OR_RETURN(const auto record,
                         LoadMessage<SignInRecord>(database_, KeyOf(kind, secret)));
  if (record && !HasExpired(*record) &&
      (record->token_id().empty() || makers_.FindById(record->token_id()).ok())) {
    return record->token_id();
  }
  return absl::UnauthenticatedError("run `perch dashboard` for a link that signs you in");
}

absl::StatusOr<std::string> DashboardAccess::Issue(absl::string_view kind, absl::Duration life,
                                                   const std::string& maker, Batch batch) {
  size_t of_maker = 0;
  PERCH_RETURN_IF_ERROR(Delete(
      [&](const SignInRecord& record) {
        if (HasExpired(record)) return true;
        if (record.token_id() == maker) ++of_maker;
        return false;
      },
      batch));
  if (kind == kCode && !maker.empty() && of_maker >= kMaxForOneMaker) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this token has ", kMaxForOneMaker, " links and sign-ins; sign them out"));
  }
  SignInRecord record;
  *record.mutable_expire_time() = ToProto(absl::Now() + life);
  record.set_token_id(maker);
  std::string secret = RandomId() + RandomId();
  batch.Put(KeyOf(kind, secret), record.SerializeAsString());
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  return secret;
}

absl::Status DashboardAccess::Delete(const Choice& chosen, Batch& batch) const {
  return database_.Scan(kPrefix, "", [&](absl::string_view rest, absl::string_view value) {
    SignInRecord record;
    if (!ParseStored(value, record).ok() || chosen(record))
      batch.Delete(absl::StrCat(kPrefix, rest));
    return true;
  });
}

}  // namespace perch
