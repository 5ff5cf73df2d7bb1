#include <gtest/gtest.h>

#include <random>

#include "base/sha256.h"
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
    ArtifactReader reader = store.Put(content, 300'001);
    EXPECT_EQ(reader.artifact().sha256(), Sha256Hex(content));
    EXPECT_TRUE(reader.Read(0, size + 1).value() == content) << size;
    for (const size_t offset : {size / 2, size - std::min<size_t>(size, 3), size}) {
      EXPECT_EQ(reader.Read(offset, 10).value(), content.substr(offset, 10));
    }
  }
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
