#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "supervisor/sessions/journal.h"

namespace perch {

// What each tenant's ended sessions were charged, by day. For the loop's thread only.
class Ledger {
 public:
  explicit Ledger(const Journal& journal) : journal_(journal) {}

  absl::StatusOr<int64_t> Charged(const std::string& tenant, const std::string& day) {
    if (const auto found = charged_.find({tenant, day}); found != charged_.end()) {
      return found->second;
    }
    PERCH_ASSIGN_OR_RETURN(const int64_t micros, journal_.LoadSpend(tenant, day));
    return charged_[{tenant, day}] = micros;
  }

  // Call it once the new total is written. Totals are written whole and remembered here, so a write
  // that is repeated after an unclear failure charges once.
  void Set(const std::string& tenant, const std::string& day, int64_t micros) {
    charged_[{tenant, day}] = micros;
  }

 private:
  const Journal& journal_;
  std::map<std::pair<std::string, std::string>, int64_t> charged_;
};

}  // namespace perch
