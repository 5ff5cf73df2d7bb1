#include "supervisor/sessions/session_projection.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "artifacts/projection/projection.h"
#include "policy/limits.h"

namespace perch {
namespace {

struct Part {
  std::string heading;
  v1::ArtifactRef artifact;
  std::string text;
};

// In the order shown. The last is the one that best explains a failure.
std::vector<Part> PartsOf(const v1::Session& session) {
  const bool agent = session.spec().has_agent();
  std::vector<Part> parts = {{"", agent ? session.final_message() : session.stdout()}};
  if (!agent || !session.executor_succeeded()) parts.push_back({"[stderr]\n", session.stderr()});
  if (session.has_verification() && !session.verification().passed()) {
    parts.push_back({"[check]\n", session.verification().output()});
  }
  std::erase_if(parts, [](const Part& part) { return part.artifact.size() == 0; });
  return parts;
}

}  // namespace

absl::StatusOr<v1::Projection> ProjectSession(const v1::Session& session, const Sealer& sealer) {
  const uint32_t asked = session.spec().projection_budget_bytes();
  size_t left = asked == 0 ? kDefaultProjectionBytes : asked;
  v1::Projection projection;
  std::vector<Part> parts = PartsOf(session);
  constexpr size_t kMinPartBytes = kMinExcerptBytes + 12;
  while (parts.size() * kMinPartBytes > left) {
    parts.erase(parts.begin());
    projection.set_truncated(true);
  }

  // The smallest goes first, so that what it does not need of its share passes to the others.
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&parts](size_t at) { return parts[at].artifact.size(); });
  for (size_t done = 0; done < order.size(); ++done) {
    Part& part = parts[order[done]];
    const bool followed = &part != &parts.back();
    const size_t share = left / (order.size() - done) - part.heading.size() - (followed ? 1 : 0);
    PERCH_ASSIGN_OR_RETURN(ArtifactReader content, sealer.Open(part.artifact));
    PERCH_ASSIGN_OR_RETURN(const v1::Projection shown, Project(content, share));
    part.text = part.heading + shown.text();
    if (followed && !part.text.ends_with('\n')) part.text += '\n';
    left -= part.text.size();
    if (shown.truncated()) projection.set_truncated(true);
  }
  for (const Part& part : parts) projection.mutable_text()->append(part.text);
  return projection;
}

}  // namespace perch
