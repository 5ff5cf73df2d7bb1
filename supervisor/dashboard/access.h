#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/database.h"
#include "supervisor/access/tokens.h"

namespace perch {

// Who may use the dashboard, and as whom. A link holds a code, which a browser exchanges once for a
// token, so a link that shows in a history or a command line is soon worthless. Only digests are
// stored. Safe to call from any thread.
class DashboardAccess {
 public:
  static constexpr absl::Duration kCodeLife = absl::Hours(1);
  static constexpr absl::Duration kTokenLife = absl::Hours(24 * 30);

  // Both must outlive this.
  DashboardAccess(Database& database, const TokenRegistry& makers)
      : database_(database), makers_(makers) {}

  // `maker` is the id of the API token that asks, or empty for the socket's owner.
  absl::StatusOr<std::string> NewCode(const std::string& maker);
  // These two return UNAUTHENTICATED for one that is unknown, used or expired, or whose maker is.
  absl::StatusOr<std::string> Exchange(absl::string_view code);
  absl::StatusOr<std::string> MakerOf(absl::string_view token) const;
  // Ends the codes and tokens of one maker, or all.
  absl::Status Revoke(const std::optional<std::string>& maker);

 private:
  using Choice = std::function<bool(const store::v1::SignInRecord&)>;

  absl::StatusOr<std::string> FindMaker(absl::string_view kind, absl::string_view secret) const;
  absl::StatusOr<std::string> Issue(absl::string_view kind, absl::Duration life,
                                    const std::string& maker, Batch batch);
  absl::Status Delete(const Choice& chosen, Batch& batch) const;

  Database& database_;
  const TokenRegistry& makers_;
  std::mutex exchange_mutex_;
};

}  // namespace perch
