// The fake proxy's switches. docs/fakes.md describes each.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "tests/fakes/json.h"
#include "tests/fakes/wire/api.h"
#include "tests/fakes/wire/http.h"

namespace perch::fakes {

enum class Fault : uint8_t {
  kSlowStart,
  kExitAtStart,
  kWrongIdentity,
  kWrongMode,
  kDieMidStream,
  kExitWhenIdle,
  kSilent,
  kSwapKey,
  kDropKey,
  kFlipByte,
  kFlipFailedResult,
  kDropResult,
  kRewriteHistory,
  kAlterText,
  kAlterArguments,
  kEmptyResponse,
  kInventResponse,
  kNoCompression,
  kRetry,
  kReframe,
  kRetrievalRound,
  kDropTrace,
  kPassThrough,
};

using Faults = std::set<Fault>;

std::map<std::string, Fault> FaultsByName();

void SpoilHeaders(const Faults& faults, Headers& headers);

// `turn` counts model requests from 1.
void SpoilTurns(const Faults& faults, const Api& api, uint64_t turn, Json& turns);

bool SpoilsReply(const Faults& faults);
Json SpoilReply(const Faults& faults, const Api& api, const Json& whole);

}  // namespace perch::fakes
