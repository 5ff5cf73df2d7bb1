// The digests that apply where the config gives none.
#pragma once

namespace perch {

inline constexpr char kPinnedCavemanRelease[] = "bin-v1.1.3 for linux/amd64";
inline constexpr char kCavemanProxySha256[] =
    "d883b9ab4b559e0c1935335c0e24400deb5c61d5e247f1ca239c4149f57885b0";
inline constexpr char kCavemanMcpSha256[] =
    "c5c9a850f388570e2b822ac86ac35ad0e9f2c8ec0162b966f5536013042c058d";

}  // namespace perch
