#pragma once

#include <mutex>
#include <string>

#include "base/database.h"

namespace perch {

// Who may use the dashboard. A link holds a code, which a browser exchanges once for a token, so a
// link that shows in a history or a command line is soon worthless. Only digests are stored. Safe
// to call from any thread.
class DashboardAccess {
 public:
  static constexpr absl::Duration kCodeLife = absl::Hours(1);
  static constexpr absl::Duration kTokenLife = absl::Hours(24 * 30);

  // `database` must outlive this.
  explicit DashboardAccess(Database& database) : database_(database) {}

  absl::StatusOr<std::string> NewCode();
  // These two return UNAUTHENTICATED for one that is unknown, used or expired.
  absl::StatusOr<std::string> Exchange(absl::string_view code);
  absl::Status Check(absl::string_view token) const;
  // Ends every code and token.
  absl::Status RevokeAll();

 private:
  absl::Status Find(absl::string_view kind, absl::string_view secret) const;
  absl::StatusOr<std::string> Issue(absl::string_view kind, absl::Duration life, Batch batch);
  absl::Status DeleteExpiring(absl::Time before, Batch& batch) const;

  Database& database_;
  std::mutex exchange_mutex_;
};

}  // namespace perch
