// The Memory and Context sources of the config. docs/knowledge.md describes each key.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/environment.h"
#include "perch/v1/knowledge.pb.h"

namespace perch {

class ConfigTable;

struct SourceConfig {
  v1::KnowledgeSource about;
  // To any other it looks absent.
  std::set<std::string> tenants;
  // One of these two is set.
  std::string url;
  std::vector<std::string> command;
  // For `command`.
  Environment environment;
  std::string token_variable;
  uint32_t priority = 0;
  // The tools that someone has reviewed and found to change nothing.
  std::vector<std::string> reads;
  absl::Duration timeout = absl::Seconds(30);
  absl::Duration idle_timeout = absl::Seconds(10);
  uint64_t max_result = 4 << 20;
};

// By name.
using KnowledgeConfig = std::map<std::string, SourceConfig>;

void ReadKnowledge(ConfigTable& table, KnowledgeConfig& sources);

// Whether `source` takes its group's writes: it is in none, or no other has so low a priority.
bool IsPrimary(const SourceConfig& source, const KnowledgeConfig& sources);

}  // namespace perch
