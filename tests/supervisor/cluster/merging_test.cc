#include "supervisor/cluster/merging.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace perch {
namespace {

using Names = std::set<std::string>;

// A node may stop short of a full page, as one does that has skipped many entries.
v1::ListArtifactsResponse PageOf(const Names& refs, const v1::ListArtifactsRequest& request,
                                 uint32_t size) {
  v1::ListArtifactsResponse page;
  auto next = refs.upper_bound(request.page_token());
  for (; next != refs.end() && size-- > 0; ++next)
    page.add_artifacts()->mutable_content()->set_ref(*next);
  if (next != refs.end()) page.set_next_page_token(page.artifacts().rbegin()->content().ref());
  return page;
}

v1::ListChatsResponse PageOf(const Names& names, const v1::ListChatsRequest& request,
                             uint32_t size) {
  std::string first;
  absl::WebSafeBase64Unescape(request.page_token(), &first);
  v1::ListChatsResponse page;
  auto next = names.lower_bound(first);
  for (; next != names.end() && size-- > 0; ++next) page.add_chats()->set_name(*next);
  if (next != names.end()) page.set_next_page_token(absl::WebSafeBase64Escape(*next));
  return page;
}

void AddNames(const v1::ListArtifactsResponse& page, std::vector<std::string>& names) {
  for (const v1::Artifact& artifact : page.artifacts()) names.push_back(artifact.content().ref());
}

void AddNames(const v1::ListChatsResponse& page, std::vector<std::string>& names) {
  for (const v1::Chat& chat : page.chats()) names.push_back(chat.name());
}

template <typename Request>
void ExpectEveryEntryOnceAndInOrder() {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Names> nodes(1 + random() % 4);
    Names all;
    for (size_t count = random() % 40; count > 0; --count)
      nodes[random() % nodes.size()].insert(*all.insert(absl::StrCat(random() % 60)).first);
    Request request;
    request.set_page_size(1 + random() % 6);
    std::vector<std::string> listed;
    do {
      std::vector<decltype(PageOf(all, request, 1))> pages;
      pages.reserve(nodes.size());
      for (const Names& node : nodes)
        pages.push_back(PageOf(node, request, 1 + random() % request.page_size()));
      const auto merged = Merge(request, std::move(pages));
      const size_t before = listed.size();
      AddNames(merged, listed);
      ASSERT_LE(listed.size() - before, request.page_size());
      request.set_page_token(merged.next_page_token());
    } while (!request.page_token().empty() && listed.size() <= all.size());
    ASSERT_THAT(listed, testing::ElementsAreArray(all)) << "trial " << trial;
  }
}

TEST(MergingTest, PagesWhoseTokenIsTheLastPlace) {
  ExpectEveryEntryOnceAndInOrder<v1::ListArtifactsRequest>();
}

TEST(MergingTest, PagesWhoseTokenIsTheNextName) {
  ExpectEveryEntryOnceAndInOrder<v1::ListChatsRequest>();
}

TEST(MergingTest, APageOfLargeSessionsStaysWithinWhatAClientTakes) {
  std::vector<v1::ListSessionsResponse> pages(8);
  for (int number = 0; v1::ListSessionsResponse & page : pages) {
    v1::Session& session = *page.add_sessions();
    session.set_id(absl::StrCat(number++));
    session.set_exit_detail(std::string(1'400'000, 'x'));
  }
  const v1::ListSessionsResponse merged = Merge(v1::ListSessionsRequest(), pages);
  EXPECT_LT(merged.ByteSizeLong(), 4 << 20);
  EXPECT_NE(merged.next_page_token(), "");
}

TEST(MergingTest, OneNodeWithoutAQuotaLeavesTheClusterWithout) {
  std::vector<v1::GetStatusResponse> parts(2);
  for (v1::GetStatusResponse& part : parts) {
    part.mutable_store()->set_stored_bytes(3);
    part.mutable_store()->set_quota_bytes(10);
  }
  EXPECT_EQ(Merge(v1::GetStatusRequest(), parts).store().quota_bytes(), 20);
  parts[1].mutable_store()->clear_quota_bytes();
  const v1::StoreStatus sum = Merge(v1::GetStatusRequest(), parts).store();
  EXPECT_FALSE(sum.has_quota_bytes());
  EXPECT_EQ(sum.stored_bytes(), 6);
}

}  // namespace
}  // namespace perch
