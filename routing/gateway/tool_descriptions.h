#pragma once

#include <string>

#include "routing/wire/request.h"

namespace perch {

// The request's body with each tool's own description shortened, and every other byte as it was.
// Equal tools give equal bytes, so the provider's cache stays warm.
std::string WithShortDescriptions(const ModelRequest& request);

}  // namespace perch
