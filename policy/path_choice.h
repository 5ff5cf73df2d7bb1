#pragma once

#include "perch/v1/session.pb.h"

namespace perch {

struct PathChoice {
  v1::Path assigned;
  v1::Path actual;
  v1::PathReason reason;
};

// This daemon has no proxy to run, so a session that is assigned one gives way to Direct before
// launch, and says so.
inline PathChoice ChoosePath(v1::Path requested, v1::Path configured) {
  const bool named = requested != v1::PATH_UNSPECIFIED && requested != v1::PATH_AUTO;
  const v1::Path assigned = named ? requested : configured;
  if (assigned != v1::PATH_DIRECT) {
    return {assigned, v1::PATH_DIRECT, v1::PATH_REASON_PROXY_UNAVAILABLE};
  }
  return {assigned, assigned, named ? v1::PATH_REASON_REQUESTED : v1::PATH_REASON_DEFAULT};
}

}  // namespace perch
