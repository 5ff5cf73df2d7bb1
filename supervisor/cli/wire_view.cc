#include "supervisor/cli/wire_view.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/units.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_traffic.h"

namespace perch {
namespace {

// Evidence is masked as a whole, and so has to be held.
constexpr size_t kMaxEvidenceBytes = 8 << 20;
constexpr size_t kContextBytes = 400;

// Stops early once `out` has no reader.
absl::Status ForEachRewrite(const v1::Traffic& traffic, const ArtifactSource& read,
                            const Console& out,
                            const std::function<absl::Status(v1::Rewrite&)>& visit) {
  const std::string& ref = traffic.rewrites().ref();
  if (ref.empty()) return absl::OkStatus();
  std::string line;
  uint64_t line_number = 0;
  const auto finish_line = [&]() -> absl::Status {
    ++line_number;
    if (absl::StripAsciiWhitespace(line).empty()) return absl::OkStatus();
    google::protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    v1::Rewrite rewrite;
    if (!google::protobuf::util::JsonStringToMessage(ToValidUtf8(line), &rewrite, options).ok()) {
      return absl::DataLossError(absl::StrCat("line ", line_number, " is not a rewrite"));
    }
    line.clear();
    return visit(rewrite);
  };
  absl::Status status = read(ref, [&](absl::string_view piece) -> absl::StatusOr<bool> {
    for (size_t end = piece.find('\n'); end != absl::string_view::npos; end = piece.find('\n')) {
      absl::StrAppend(&line, piece.substr(0, end));
      piece.remove_prefix(end + 1);
      PERCH_RETURN_IF_ERROR(finish_line());
    }
    absl::StrAppend(&line, piece);
    return !out.closed();
  });
  if (status.ok() && !out.closed()) status = finish_line();
  return WithContext("the rewrites in " + ref, status);
}

absl::Status WriteRewrites(const v1::Session& session, const ArtifactSource& read, Console& out) {
  const v1::Traffic& traffic = session.traffic();
  uint64_t shown = 0;
  PERCH_RETURN_IF_ERROR(ForEachRewrite(traffic, read, out, [&](const v1::Rewrite& rewrite) {
    ++shown;
    return out.Write("\n" + RenderRewrite(rewrite, out.style()));
  }));
  if (shown < traffic.rewritten_blocks()) {
    return out.Write(absl::StrCat("\nCounted and not stored: ",
                                  Counted(traffic.rewritten_blocks() - shown, "rewritten block"),
                                  ".\n"));
  }
  if (shown > 0) return absl::OkStatus();
  return out.Write(traffic.one_sided() ? "\nNo rewrite could be seen.\n"
                                       : "\nNo block was rewritten.\n");
}

// Masked, and empty if there is none.
absl::StatusOr<std::string> ReadEvidence(const v1::ArtifactRef& artifact,
                                         const ArtifactSource& read) {
  if (artifact.ref().empty()) return "";
  std::string bytes;
  const absl::Status status = read(artifact.ref(), [&bytes](absl::string_view piece) {
    absl::StrAppend(&bytes, piece);
    return bytes.size() <= kMaxEvidenceBytes;
  });
  PERCH_RETURN_IF_ERROR(WithContext("the evidence in " + artifact.ref(), status));
  // At the end of a word, since half a credential would not be masked.
  if (bytes.size() > kMaxEvidenceBytes)
    bytes.resize(bytes.find_last_of(" \n\",", kMaxEvidenceBytes) + 1);
  return MaskForDisplay(bytes);
}

// A long one is shown only around the byte at `difference`.
std::string RenderEvidence(WireSide side, const v1::ArtifactRef& artifact, absl::string_view text,
                           size_t difference, Style style) {
  if (artifact.ref().empty()) return RenderSide(side, "nothing", "", style);
  if (text.size() <= 2 * kContextBytes) return RenderSide(side, RenderRef(artifact), text, style);
  const size_t start = Utf8Head(text, difference - std::min(difference, kContextBytes)).size();
  return RenderSide(side, RenderRef(artifact) + ", around the first difference",
                    Utf8Head(text.substr(start), 2 * kContextBytes), style);
}

absl::Status WriteViolation(const v1::Violation& violation, const ArtifactSource& read,
                            Console& out) {
  const std::string heading = absl::StrCat("violation in request ", violation.turn());
  PERCH_RETURN_IF_ERROR(out.Write("\n" + out.style().Paint(Colour::kRed, heading) + "\n"));
  PERCH_ASSIGN_OR_RETURN(const std::string before, ReadEvidence(violation.before(), read));
  PERCH_ASSIGN_OR_RETURN(const std::string after, ReadEvidence(violation.after(), read));
  const size_t difference = std::ranges::mismatch(before, after).in1 - before.begin();
  return out.Write(
      RenderEvidence(WireSide::kBefore, violation.before(), before, difference, out.style()) +
      RenderEvidence(WireSide::kAfter, violation.after(), after, difference, out.style()));
}

void MaskIfNeeded(std::string& text) {
  std::string masked = MaskForDisplay(text);
  if (masked != StripControlCodes(text)) text = std::move(masked);
}

}  // namespace

absl::Status WriteWireText(const v1::Session& session, const ArtifactSource& read, Console& out) {
  PERCH_RETURN_IF_ERROR(out.Write(RenderWireSummary(session, out.style())));
  if (const std::string why = WhyNoTraffic(session); !why.empty()) {
    return out.Write(absl::StrCat("\n", why, "\n"));
  }
  absl::Status status = WriteRewrites(session, read, out);
  if (session.traffic().has_violation()) {
    status.Update(WriteViolation(session.traffic().violation(), read, out));
  }
  return status;
}

absl::Status WriteWireJson(const v1::Session& session, const ArtifactSource& read, Console& out) {
  PERCH_RETURN_IF_ERROR(out.WriteJson(session));
  return ForEachRewrite(session.traffic(), read, out, [&out](v1::Rewrite& rewrite) {
    MaskIfNeeded(*rewrite.mutable_block());
    if (rewrite.has_before()) MaskIfNeeded(*rewrite.mutable_before());
    if (rewrite.has_after()) MaskIfNeeded(*rewrite.mutable_after());
    return out.WriteJson(rewrite);
  });
}

}  // namespace perch
