#include "supervisor/cluster/merging.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/escaping.h"
#include "policy/limits.h"
#include "supervisor/sessions/session_index.h"

namespace perch {
namespace {

// Under the 4 MiB that gRPC clients take by default.
constexpr size_t kMaxMergedBytes = 3 << 20;

enum class Token {
  kLastPlace,
  // In web-safe base 64.
  kNextName,
};

// Takes the first entries of all pages, but none past the point to which every node has looked.
template <typename Page, typename Entries, typename PlaceOf>
Page MergePages(std::vector<Page> pages, uint32_t page_size, Token kind, Entries entries_of,
                PlaceOf place_of) {
  using Entry = std::remove_reference_t<decltype(*entries_of(pages[0]).begin())>;
  std::map<std::string, Entry*> by_place;
  std::optional<std::string> bound;
  for (Page& page : pages) {
    for (Entry& entry : entries_of(page)) by_place.emplace(place_of(entry), &entry);
    std::string place = page.next_page_token();
    if (place.empty()) continue;
    if (kind == Token::kNextName) absl::WebSafeBase64Unescape(page.next_page_token(), &place);
    if (!bound || place < *bound) bound = place;
  }
  Page merged;
  size_t bytes = 0;
  std::string last;
  for (const auto& [place, entry] : by_place) {
    if (bound && (kind == Token::kLastPlace ? place > *bound : place >= *bound)) break;
    bytes += entry->ByteSizeLong();
    if (static_cast<size_t>(entries_of(merged).size()) == PageSize(page_size) ||
        (bytes > kMaxMergedBytes && !entries_of(merged).empty())) {
      bound = kind == Token::kLastPlace ? last : place;
      break;
    }
    last = place;
    *entries_of(merged).Add() = std::move(*entry);
  }
  if (bound) {
    merged.set_next_page_token(kind == Token::kLastPlace ? *bound
                                                         : absl::WebSafeBase64Escape(*bound));
  }
  return merged;
}

void AddQueue(const v1::QueueStatus& part, v1::QueueStatus& sum) {
  sum.set_queued(sum.queued() + part.queued());
  sum.set_running(sum.running() + part.running());
  sum.set_max_running(sum.max_running() + part.max_running());
  sum.mutable_backoffs()->MergeFrom(part.backoffs());
}

// Calls `add` on the one of `all` that `is_same` takes, or else appends `entry`.
template <typename Entry, typename IsSame, typename Add>
void AddTo(google::protobuf::RepeatedPtrField<Entry>& all, const Entry& entry, IsSame is_same,
           Add add) {
  const auto found = std::find_if(all.begin(), all.end(), is_same);
  if (found == all.end()) {
    *all.Add() = entry;
  } else {
    add(*found);
  }
}

template <typename Entry, typename Key>
void SortBy(google::protobuf::RepeatedPtrField<Entry>& all, Key key) {
  std::stable_sort(all.pointer_begin(), all.pointer_end(),
                   [&key](const Entry* a, const Entry* b) { return key(*a) < key(*b); });
}

}  // namespace

v1::ListSessionsResponse Merge(const v1::ListSessionsRequest& request,
                               std::vector<v1::ListSessionsResponse> pages) {
  return MergePages(
      std::move(pages), request.page_size(), Token::kLastPlace,
      [](auto& page) -> auto& { return *page.mutable_sessions(); }, PositionOf);
}

v1::ListArtifactsResponse Merge(const v1::ListArtifactsRequest& request,
                                std::vector<v1::ListArtifactsResponse> pages) {
  return MergePages(
      std::move(pages), request.page_size(), Token::kLastPlace,
      [](auto& page) -> auto& { return *page.mutable_artifacts(); },
      [](const v1::Artifact& artifact) { return artifact.content().ref(); });
}

v1::ListChatsResponse Merge(const v1::ListChatsRequest& request,
                            std::vector<v1::ListChatsResponse> pages) {
  return MergePages(
      std::move(pages), request.page_size(), Token::kNextName,
      [](auto& page) -> auto& { return *page.mutable_chats(); },
      [](const v1::Chat& chat) { return chat.name(); });
}

v1::ListChatStylesResponse Merge(const v1::ListChatStylesRequest& request,
                                 std::vector<v1::ListChatStylesResponse> pages) {
  return MergePages(
      std::move(pages), request.page_size(), Token::kNextName,
      [](auto& page) -> auto& { return *page.mutable_styles(); },
      [](const v1::ChatStyle& style) { return style.chat(); });
}

v1::GetStatusResponse Merge(const v1::GetStatusRequest&, std::vector<v1::GetStatusResponse> parts) {
  v1::GetStatusResponse sum = std::move(parts[0]);
  v1::StoreStatus& store = *sum.mutable_store();
  for (size_t index = 1; index < parts.size(); ++index) {
    AddQueue(parts[index].queue(), *sum.mutable_queue());
    const v1::StoreStatus& part = parts[index].store();
    store.set_stored_bytes(store.stored_bytes() + part.stored_bytes());
    if (store.has_quota_bytes() && part.has_quota_bytes()) {
      store.set_quota_bytes(store.quota_bytes() + part.quota_bytes());
    } else {
      store.clear_quota_bytes();
    }
  }
  return sum;
}

v1::GetActivityResponse Merge(const v1::GetActivityRequest&,
                              const std::vector<v1::GetActivityResponse>& parts) {
  v1::GetActivityResponse sum;
  for (const v1::GetActivityResponse& part : parts) {
    sum.set_truncated(sum.truncated() || part.truncated());
    sum.mutable_last_output_times()->insert(part.last_output_times().begin(),
                                            part.last_output_times().end());
    for (const v1::EndingCount& one : part.endings()) {
      AddTo(
          *sum.mutable_endings(), one,
          [&](const auto& all) {
            return all.state() == one.state() && all.reason() == one.reason();
          },
          [&](auto& all) { all.set_sessions(all.sessions() + one.sessions()); });
    }
    for (const v1::DaySpend& one : part.days()) {
      AddTo(
          *sum.mutable_days(), one, [&](const auto& all) { return all.day() == one.day(); },
          [&](auto& all) { all.set_charged_usd(all.charged_usd() + one.charged_usd()); });
    }
    for (const v1::TenantLoad& one : part.busy_tenants()) {
      AddTo(
          *sum.mutable_busy_tenants(), one,
          [&](const auto& all) { return all.tenant() == one.tenant(); },
          [&](auto& all) {
            all.set_queued(all.queued() + one.queued());
            all.set_running(all.running() + one.running());
          });
    }
  }
  SortBy(*sum.mutable_endings(), [](const auto& ending) { return ~ending.sessions(); });
  SortBy(*sum.mutable_days(), [](const auto& day) { return day.day(); });
  SortBy(*sum.mutable_busy_tenants(), [](const auto& load) { return load.tenant(); });
  return sum;
}

v1::SetQueueModeResponse Merge(const v1::SetQueueModeRequest&,
                               std::vector<v1::SetQueueModeResponse> parts) {
  v1::SetQueueModeResponse sum = std::move(parts[0]);
  for (size_t index = 1; index < parts.size(); ++index)
    AddQueue(parts[index].queue(), *sum.mutable_queue());
  return sum;
}

v1::PurgeArtifactsResponse Merge(const v1::PurgeArtifactsRequest&,
                                 const std::vector<v1::PurgeArtifactsResponse>& parts) {
  v1::PurgeArtifactsResponse sum;
  for (const v1::PurgeArtifactsResponse& part : parts) {
    for (const std::string& node : part.unanswered_nodes()) {
      if (std::ranges::count(sum.unanswered_nodes(), node) == 0) sum.add_unanswered_nodes(node);
    }
    sum.set_purged(sum.purged() + part.purged());
    sum.set_freed_bytes(sum.freed_bytes() + part.freed_bytes());
    sum.set_kept(sum.kept() + part.kept());
    sum.set_cleared_sessions(sum.cleared_sessions() + part.cleared_sessions());
  }
  return sum;
}

}  // namespace perch
