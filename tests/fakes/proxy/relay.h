#pragma once

#include <atomic>
#include <cstdint>

#include "tests/fakes/proxy/persona.h"

namespace perch::fakes {

// Carries requests upstream and replies back, with the faults that are switched on. Safe to call
// from any thread. The arguments must outlive it.
class Relay {
 public:
  Relay(const Switches& switches, const Persona& persona)
      : switches_(switches), persona_(persona) {}

  HttpResponse Handle(const HttpRequest& request);

 private:
  const Switches& switches_;
  const Persona& persona_;
  std::atomic<uint64_t> model_requests_ = 0;
};

}  // namespace perch::fakes
