// The names under which a session's agent sees its sources' tools.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace perch {

struct OfferedTool {
  std::string name;
  // Its entry in tools/list, as it came.
  std::string json;
  bool is_read = false;
};

// A source, or a group that counts as one.
struct ToolOwner {
  std::string name;
  // Absent if it could not be asked.
  std::optional<std::vector<OfferedTool>> tools;
  // The tools that its config lists as reads.
  std::vector<std::string> reads;
};

// Where a call of one name goes.
struct ToolRoute {
  // The name at the source.
  std::string tool;
  // Positions among the owners. Several make a federated read, and none a call that is refused.
  std::vector<size_t> owners;
  // For a refused one: the names to use in its place.
  std::vector<std::string> alternatives;
};

// A tool can always be called as OWNER__TOOL, which ends in a digest if it is too long for a
// provider. It keeps its own name too, if that is short enough and cannot send a write to the wrong
// place.
struct Catalogue {
  explicit Catalogue(const std::vector<ToolOwner>& owners);

  std::map<std::string, ToolRoute> routes;
  // A JSON array, for tools/list.
  std::string listing;
};

}  // namespace perch
