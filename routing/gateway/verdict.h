#pragma once

#include <string>

#include "perch/v1/outcome.pb.h"

namespace perch {

// Why a gateway ends its session.
struct Verdict {
  v1::ExitReason reason;
  // On one line. It quotes neither content nor a credential.
  std::string detail;
};

}  // namespace perch
