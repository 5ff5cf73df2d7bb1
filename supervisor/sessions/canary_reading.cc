#include "supervisor/sessions/canary_reading.h"

#include "absl/time/clock.h"
#include "routing/canary/canary_spec.h"
#include "routing/canary/report.h"
#include "supervisor/canary/canary_store.h"
#include "supervisor/sessions/cluster_link.h"

namespace perch {

absl::StatusOr<v1::CanaryReport> ReadCanary(const Services& services, const std::string& tenant,
                                            const v1::GetCanaryRequest& request) {
  const CanaryStore store(*services.database);
  // First, so that a turn which arrives during the read is outside every window that has closed.
  const absl::Time now = absl::Now();
  PERCH_ASSIGN_OR_RETURN(const CanaryStore::Record record, store.Find(tenant, request.id()));
  const v1::Canary& canary = record.canary();
  const auto is_open_here = [&](const CanaryStore::Run& run) {
    const auto chat = services.journal.FindChat(tenant, run.chat());
    return !chat.ok() || (chat->has_value() && (*chat)->chat().id() == run.chat_id());
  };
  UnitReader reader(
      canary, services.config().prices, now,
      services.cluster != nullptr ? services.cluster->OpenChats(tenant) : is_open_here);
  PERCH_RETURN_IF_ERROR(store.VisitRuns(
      canary.id(), std::nullopt, [&reader](CanaryStore::Run run) { reader.Add(std::move(run)); }));

  const PathsConfig paths = services.CurrentPaths();
  std::map<v1::Path, ProxyStanding> proxies;
  for (const v1::Path path : {v1::PATH_HEADROOM, v1::PATH_CAVEMAN}) {
    ProxyStanding& proxy = proxies[path] = {SetupOf(path, paths)};
    PERCH_ASSIGN_OR_RETURN(proxy.check, store.LoadCheck(proxy.setup));
  }
  return BuildReport(canary, reader.Finish(), proxies, request.with_history());
}

}  // namespace perch
