#include "base/units.h"

#include <gtest/gtest.h>

namespace perch {
namespace {

TEST(ParseDurationTest, ReadsWhatPeopleWrite) {
  EXPECT_EQ(ParseDuration("90").value(), absl::Seconds(90));
  EXPECT_EQ(ParseDuration("1h30m").value(), absl::Minutes(90));
  EXPECT_EQ(ParseDuration("1.5 H").value(), absl::Minutes(90));
  EXPECT_EQ(ParseDuration("7d").value(), absl::Hours(168));
  EXPECT_EQ(ParseDuration("500ms").value(), absl::Milliseconds(500));
}

TEST(ParseDurationTest, RefusesTheRest) {
  for (const char* bad : {"", "soon", "-5s", "inf", "5 parsecs", "1e9h", "99999999999d"}) {
    EXPECT_FALSE(ParseDuration(bad).ok()) << bad;
  }
}

TEST(ParseSizeTest, TellsBinaryUnitsFromDecimalOnes) {
  EXPECT_EQ(ParseSize("4096").value(), 4096);
  EXPECT_EQ(ParseSize("1.5 kib").value(), 1536);
  EXPECT_EQ(ParseSize("2M").value(), 2 << 20);
  EXPECT_EQ(ParseSize("2MB").value(), 2'000'000);
  for (const char* bad : {"", "big", "-1", "1PB", "99999999TiB"}) {
    EXPECT_FALSE(ParseSize(bad).ok()) << bad;
  }
}

}  // namespace
}  // namespace perch
