// What the commands about one node share.
#pragma once

#include <string>

#include "supervisor/cli/context.h"

namespace perch {

// The operand NODE. Empty, which stands for the node that is asked, only if there is none.
absl::StatusOr<std::string> NamedNode(const Operands& operands);

}  // namespace perch
