// A session's path and model traffic as text that is safe to show, with credentials masked.
#pragma once

#include <string>
#include <vector>

#include "perch/v1/session.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

// `bytes` without control codes, and masked as a projection is.
std::string MaskForDisplay(absl::string_view bytes);

// "direct instead of caveman (digest mismatch)". Empty unless the session gave up its proxy.
std::string RenderFallback(const v1::Session& session);

// What `run` and `wait` say on stderr: why it is degraded, a fallback with its reason, and the
// session's warnings.
std::vector<std::string> WarningsOf(const v1::Session& session);

// Adds nothing for a session without `traffic`.
void AddTraffic(const v1::Session& session, Table& table);

// Why the session has no traffic to show, or nothing if it has.
std::string WhyNoTraffic(const v1::Session& session);

std::string RenderRewrite(const v1::Rewrite& rewrite, Style style);

// One side of a comparison, as a heading and then `bytes`. Each line of those starts with a sign,
// so that none can pass for a heading.
enum class WireSide { kBefore, kAfter };
std::string RenderSide(WireSide side, absl::string_view note, absl::string_view bytes, Style style);

}  // namespace perch
