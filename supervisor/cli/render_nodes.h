// A cluster's nodes as text.
#pragma once

#include <google/protobuf/repeated_field.h>

#include <string>

#include "perch/v1/cluster_service.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

using NodeNames = google::protobuf::RepeatedPtrField<std::string>;

// Safe to show on a terminal. The problems follow the table.
std::string RenderNodes(const v1::ListNodesResponse& list, Style style);
// What keeps it from being empty, such as "2 running sessions and 1 queued session". Empty if
// nothing does.
std::string RenderRemainingWork(const v1::Node& node);

// "node a did not answer, so `consequence`". Empty if there are no `nodes`.
std::string RenderUnanswered(const NodeNames& nodes, absl::string_view consequence);
// Adds those of a page's unanswered nodes that `all` lacks.
void MergeUnanswered(const NodeNames& page, NodeNames& all);

}  // namespace perch
