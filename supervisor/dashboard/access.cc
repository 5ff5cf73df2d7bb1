#include "supervisor/dashboard/access.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/sha256.h"

namespace perch {
namespace {

constexpr char kPrefix[] = "dashboard/";
constexpr char kCode[] = "code";
constexpr char kToken[] = "token";

std::string KeyOf(absl::string_view kind, absl::string_view secret) {
  return absl::StrCat(kPrefix, kind, "/", Sha256Hex(secret));
}

}  // namespace

absl::StatusOr<std::string> DashboardAccess::NewCode() { return Issue(kCode, kCodeLife, {}); }

absl::StatusOr<std::string> DashboardAccess::Exchange(absl::string_view code) {
  const std::lock_guard lock(exchange_mutex_);
  PERCH_RETURN_IF_ERROR(Find(kCode, code));
  Batch batch;
  batch.Delete(KeyOf(kCode, code));
  return Issue(kToken, kTokenLife, std::move(batch));
}

absl::Status DashboardAccess::Check(absl::string_view token) const { return Find(kToken, token); }

absl::Status DashboardAccess::RevokeAll() {
  const std::lock_guard lock(exchange_mutex_);
  Batch batch;
  PERCH_RETURN_IF_ERROR(DeleteExpiring(absl::Now() + 100 * kTokenLife, batch));
  return database_.Write(batch, Durability::kSynced);
}

absl::Status DashboardAccess::Find(absl::string_view kind, absl::string_view secret) const {
  const absl::StatusOr<std::string> expiry = database_.Get(KeyOf(kind, secret));
  if (!expiry.ok() && !absl::IsNotFound(expiry.status())) return expiry.status();
  if (expiry.ok() && *expiry > SortableTime(absl::Now())) return absl::OkStatus();
  return absl::UnauthenticatedError("run `perch dashboard` for a link that signs you in");
}

absl::StatusOr<std::string> DashboardAccess::Issue(absl::string_view kind, absl::Duration life,
                                                   Batch batch) {
  std::string secret = RandomId() + RandomId();
  PERCH_RETURN_IF_ERROR(DeleteExpiring(absl::Now(), batch));
  batch.Put(KeyOf(kind, secret), SortableTime(absl::Now() + life));
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  return secret;
}

absl::Status DashboardAccess::DeleteExpiring(absl::Time before, Batch& batch) const {
  const std::string limit = SortableTime(before);
  return database_.Scan(kPrefix, "", [&](absl::string_view rest, absl::string_view expiry) {
    if (expiry < limit) batch.Delete(absl::StrCat(kPrefix, rest));
    return true;
  });
}

}  // namespace perch
