// What an operator asks about nodes, and does to them. Every call blocks.
#pragma once

#include "supervisor/cluster/context.h"
#include "supervisor/cluster/inheritance.h"

namespace perch {

v1::ListNodesResponse DescribeNodes(const NodeContext& node);
absl::StatusOr<v1::Node> DrainNode(const NodeContext& node, const v1::DrainNodeRequest& request);
// Makes this node the heir.
absl::StatusOr<v1::Node> RemoveNode(const NodeContext& node, Inheritance& inheritance,
                                    const v1::RemoveNodeRequest& request);

}  // namespace perch
