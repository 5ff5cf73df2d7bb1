#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "base/sha256.h"
#include "base/text.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

std::string RandomBytes(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(StoreTest, ReturnsEveryRangeAroundEveryBoundary) {
  TemporaryStore store;
  for (const size_t size : {0, 1, 16'000, 17'000, (1 << 20) - 1, 1 << 20, (2 << 20) + 1}) {
    const std::string content = RandomBytes(size);
    ArtifactReader reader = store.Put(content, {}, 300'001);
    EXPECT_EQ(reader.artifact().sha256(), Sha256Hex(content));
    EXPECT_TRUE(reader.Read(0, size + 1).value() == content) << size;
    for (const size_t offset : {size / 2, size - std::min<size_t>(size, 3), size}) {
      EXPECT_EQ(reader.Read(offset, 10).value(), content.substr(offset, 10));
    }
  }
}

RC_GTEST_PROP(StoreTest, ReturnsWhatWasPutInAnyPieces,
              (const std::string& content, uint8_t piece)) {
  static TemporaryStore store;
  ArtifactReader reader = store.Put(content, {}, piece + 1);
  RC_ASSERT(reader.Read(0, content.size() + 1).value() == content);
  RC_ASSERT(reader.facts().is_utf8 == IsValidUtf8(content));
  RC_ASSERT(reader.Verify().ok());
}

TEST(StoreTest, FindsLinesOnBothSidesOfAFrame) {
  // Lines of 16 bytes, so that one ends exactly where the first frame does.
  std::string content;
  for (int line = 0; line < 70'000; ++line) content += "fifteen letters\n";
  TemporaryStore store;
  ArtifactReader reader = store.Put(content + "last");

  EXPECT_EQ(reader.record().artifact().lines(), 70'001);
  for (const uint64_t count : {0, 1, 65'535, 65'536, 65'537, 70'000}) {
    EXPECT_EQ(reader.OffsetAfterLines(count).value(), count * 16);
    EXPECT_EQ(reader.LineFeedsBefore(count * 16).value(), count);
  }
  EXPECT_EQ(reader.OffsetAfterLines(70'001).value(), reader.size());
}

TEST(StoreTest, ACharacterAcrossTwoFramesIsStillUtf8) {
  TemporaryStore store;
  const std::string padding((1 << 20) - 1, 'x');
  EXPECT_TRUE(store.Put(padding + "日本").facts().is_utf8);
  EXPECT_FALSE(store.Put(padding + "\xe6" + "abcd").facts().is_utf8);
}

TEST(StoreTest, CommittingTwiceChargesOnce) {
  TemporaryStore store;
  const ArtifactStore::Record record = store.Put(RandomBytes(50'000)).record();
  ASSERT_TRUE(store.store().Commit({record}, {}).ok());
  EXPECT_EQ(store.store().StoredBytes("local").value(), record.artifact().stored_bytes());
  ASSERT_TRUE(store.store().Expire({record}).ok());
  EXPECT_EQ(store.store().StoredBytes("local").value(), 0);
}

TEST(StoreTest, RemovesOnlyFilesThatNobodyHasOrIsWriting) {
  TemporaryStore store;
  const std::string kept = store.Put(RandomBytes(50'000)).artifact().ref();
  ArtifactWriter writing = store.store().Create("local", {}, "seed");
  ASSERT_TRUE(writing.Append(RandomBytes(50'000)).ok());
  ASSERT_TRUE(writing.Finish().ok());
  const std::string orphan = store.FileOf(kept) + "0";
  ASSERT_TRUE(WriteFile(orphan, "").ok());

  ASSERT_TRUE(store.store().RemoveOrphans().ok());
  EXPECT_FALSE(PathExists(orphan));
  EXPECT_TRUE(PathExists(store.FileOf(kept)));
  EXPECT_TRUE(PathExists(store.FileOf(writing.ref())));
}

TEST(StoreTest, HashesWithSha256) {
  EXPECT_EQ(TemporaryStore().Put("abc").artifact().sha256(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(StoreTest, DamageIsDataLossAndNeverWrongBytes) {
  TemporaryStore store;
  const std::string content = RandomBytes(100'000);
  const std::string ref = store.Put(content).artifact().ref();
  const std::string stored = ReadFile(store.FileOf(ref), 1 << 20).value();
  const auto read = [&]() -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(ArtifactReader reader, store.Open(ref));
    return reader.Read(0, content.size()).status();
  };

  std::string flipped = stored;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, stored.substr(0, stored.size() - 1)}) {
    ASSERT_TRUE(WriteFile(store.FileOf(ref), damaged).ok());
    EXPECT_TRUE(absl::IsDataLoss(read()));
  }
  ASSERT_TRUE(RemoveTree(store.FileOf(ref)).ok());
  EXPECT_TRUE(absl::IsDataLoss(read()));
}

}  // namespace
}  // namespace perch
