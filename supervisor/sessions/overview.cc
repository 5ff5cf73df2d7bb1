#include "supervisor/sessions/overview.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "routing/canary/canary_spec.h"
#include "routing/paths/pin_check.h"
#include "supervisor/canary/canary_store.h"
#include "supervisor/sessions/scheduler.h"
#include "supervisor/sessions/session_index.h"

namespace perch {
namespace {

constexpr int kDays = 14;
// Of each state. Counting needs only the index, and a reason needs the session's record.
constexpr size_t kMaxCounted = 200'000;
constexpr size_t kMaxRead = 5000;

absl::Status CountEndings(const Services& services, const std::string& tenant,
                          v1::SessionState state, absl::Time since,
                          v1::GetActivityResponse& activity) {
  const bool needs_no_reason = state == v1::SESSION_STATE_SUCCEEDED;
  const size_t most = needs_no_reason ? kMaxCounted : kMaxRead;
  PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> ids,
                         IdsSince(*services.database, tenant, state, since, most));
  if (ids.size() == most) activity.set_truncated(true);
  std::map<v1::ExitReason, uint64_t> counts;
  for (const std::string& id : ids) {
    if (needs_no_reason) {
      ++counts[v1::EXIT_REASON_UNSPECIFIED];
    } else if (const auto record = services.journal.Load(id); record.ok()) {
      ++counts[record->session().exit_reason()];
    }
  }
  for (const auto& [reason, count] : counts) {
    v1::EndingCount& ending = *activity.add_endings();
    ending.set_state(state);
    ending.set_reason(reason);
    ending.set_sessions(count);
  }
  return absl::OkStatus();
}

absl::Time LastOutputOf(const Services& services, const v1::Session& session) {
  const SessionDirectory directory = services.DirectoryOf(session.id());
  absl::Time last = FromProto(session.start_time());
  for (const std::string& path : {directory.stdout_file(), directory.stderr_file()}) {
    struct stat file = {};
    if (stat(path.c_str(), &file) == 0) last = std::max(last, absl::TimeFromTimespec(file.st_mtim));
  }
  return last;
}

absl::Status AddUnfinished(const Services& services, const std::string& tenant,
                           v1::GetActivityResponse& activity) {
  PERCH_ASSIGN_OR_RETURN(const auto unfinished, services.journal.LoadUnfinished());
  std::map<std::string, v1::TenantLoad> loads;
  for (const store::v1::SessionRecord& record : unfinished) {
    const v1::Session& session = record.session();
    v1::TenantLoad& load = loads[session.tenant()];
    load.set_tenant(session.tenant());
    if (session.state() == v1::SESSION_STATE_QUEUED) {
      load.set_queued(load.queued() + 1);
    } else {
      load.set_running(load.running() + 1);
    }
    if (session.tenant() == tenant && session.state() == v1::SESSION_STATE_RUNNING) {
      (*activity.mutable_last_output_times())[session.id()] =
          ToProto(LastOutputOf(services, session));
    }
  }
  for (auto& [name, load] : loads) *activity.add_busy_tenants() = std::move(load);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::GetActivityResponse> ReadActivity(const Services& services,
                                                     const std::string& tenant,
                                                     const v1::GetActivityRequest& request) {
  const absl::Time now = absl::Now();
  const absl::Duration window =
      request.has_window() ? FromProto(request.window()) : absl::Hours(24);
  if (window <= absl::ZeroDuration())
    return absl::InvalidArgumentError("the window must be above zero");
  v1::GetActivityResponse activity;
  for (const v1::SessionState state :
       {v1::SESSION_STATE_SUCCEEDED, v1::SESSION_STATE_FAILED, v1::SESSION_STATE_CANCELLED,
        v1::SESSION_STATE_BLOCKED, v1::SESSION_STATE_LOST}) {
    PERCH_RETURN_IF_ERROR(
        CountEndings(services, tenant, state, std::max(now - window, absl::UnixEpoch()), activity));
  }
  std::stable_sort(activity.mutable_endings()->pointer_begin(),
                   activity.mutable_endings()->pointer_end(),
                   [](const auto* a, const auto* b) { return a->sessions() > b->sessions(); });
  for (int age = kDays - 1; age >= 0; --age) {
    v1::DaySpend& day = *activity.add_days();
    day.set_day(BudgetDay(now - age * absl::Hours(24)));
    PERCH_ASSIGN_OR_RETURN(const int64_t micros, services.journal.LoadSpend(tenant, day.day()));
    day.set_charged_usd(ToUsd(micros));
  }
  PERCH_RETURN_IF_ERROR(AddUnfinished(services, tenant, activity));
  return activity;
}

absl::StatusOr<v1::ListPinsResponse> ReadPins(const Services& services) {
  Config config = services.config();
  config.paths = services.CurrentPaths();
  v1::ListPinsResponse pins;
  for (const PinSlot& slot : kPinSlots) {
    const PinCheck check = CheckPin(slot, config, services.home);
    v1::PinStatus& pin = *pins.add_pins();
    pin.set_name(check.name);
    pin.set_state(!check.is_configured() ? v1::PIN_STATE_NOT_CONFIGURED
                  : check.matches()      ? v1::PIN_STATE_MATCHES
                  : check.found.empty()  ? v1::PIN_STATE_UNREADABLE
                                         : v1::PIN_STATE_MISMATCH);
    if (!check.is_configured()) continue;
    pin.set_binary(ToValidUtf8(check.pin.binary));
    pin.set_pinned_sha256(check.pin.sha256);
    pin.set_found_sha256(check.found);
    pin.set_error(ToValidUtf8(check.error));
    for (const v1::Path path : {v1::PATH_HEADROOM, v1::PATH_CAVEMAN}) {
      if (NameOfPath(path) != check.name) continue;
      PERCH_ASSIGN_OR_RETURN(
          const auto last, CanaryStore(*services.database).LoadCheck(SetupOf(path, config.paths)));
      if (last) *pin.mutable_check() = *last;
    }
  }
  return pins;
}

}  // namespace perch
