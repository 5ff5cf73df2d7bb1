#include "artifacts/projection/projection.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "artifacts/projection/excerpt.h"
#include "artifacts/projection/masked_text.h"
#include "base/text.h"
#include "policy/tenant.h"

namespace perch {
namespace {

std::string FetchCommand(const ArtifactReader& content) {
  const std::string& tenant = content.record().tenant();
  return absl::StrCat("perch cat ", content.artifact().ref(),
                      tenant == kDefaultTenant ? "" : " --tenant " + tenant);
}

// Names the content without showing it, in the fullest form that fits.
void ShowByRef(const ArtifactReader& content, absl::string_view what, size_t budget,
               v1::Projection& projection) {
  const std::string fetch = FetchCommand(content);
  projection.set_truncated(true);
  for (const std::string& text :
       {absl::StrCat("[", what, ", ", content.size(), " bytes: ", fetch, "]\n"),
        absl::StrCat("[", fetch, "]\n"), content.artifact().ref()}) {
    if (text.size() <= budget) return projection.set_text(text);
  }
}

// For text with a few invalid bytes: as many of its last lines as fit, chosen by no projector.
absl::Status ShowEnd(ArtifactReader& content, size_t budget, v1::Projection& projection) {
  const uint64_t size = content.size();
  const uint64_t start = size - std::min<uint64_t>(size, budget + kMaskContextBytes);
  PERCH_ASSIGN_OR_RETURN(const std::string bytes, content.Read(start, size - start));
  const MaskedText text(bytes);
  const auto mark_invalid = [start](size_t begin, size_t end) {
    return absl::StrCat("[… --bytes ", start + begin, "-", start + end - 1, "]");
  };
  const std::string label = absl::StrCat("[not UTF-8, ", size, " bytes: ", FetchCommand(content),
                                         "; verbatim excerpt of its end:]\n");
  for (size_t room = std::min(budget, bytes.size()); room > 0; room -= room / 16 + 1) {
    size_t at = bytes.size() - room;
    if (start + at > 0) {
      const size_t line_feed = bytes.find('\n', at == 0 ? 0 : at - 1);
      at = line_feed < bytes.size() - 1 ? line_feed + 1
                                        : bytes.size() - Utf8Tail(bytes, room).size();
    }
    const MaskedText::Shown shown = text.Show(at, bytes.size(), mark_invalid);
    const std::string gap =
        start + at == 0 ? "" : absl::StrCat("[… --bytes 0-", start + at - 1, "]\n");
    if (label.size() + gap.size() + shown.text.size() <= budget) {
      projection.set_text(absl::StrCat(label, gap, shown.text));
      projection.set_masked(shown.masked);
      projection.set_truncated(true);
      return absl::OkStatus();
    }
  }
  ShowByRef(content, "not UTF-8", budget, projection);
  return absl::OkStatus();
}

// In what a terminal shows of it, or inside its control codes, as in the address of a link.
bool HoldsCredential(const std::string& bytes) {
  return MaskedText(bytes).ShowAll().masked || !FindCredentials(ToValidUtf8(bytes)).empty();
}

absl::Status ShowExact(ArtifactReader& content, size_t budget, v1::Projection& projection) {
  const ContentFacts facts = content.facts();
  absl::string_view what = "exact";
  if (facts.size <= budget) {
    PERCH_ASSIGN_OR_RETURN(std::string whole, content.Read(0, facts.size));
    if (HoldsCredential(whole)) {
      // It may be neither altered nor shown.
      what = "exact, and holds a credential";
    } else if (facts.is_utf8) {
      projection.set_text(std::move(whole));
      return absl::OkStatus();
    } else {
      projection.set_exact_bytes(std::move(whole));
    }
  }
  if (facts.kind == v1::CONTENT_KIND_UNSPECIFIED) return ShowEnd(content, budget, projection);
  ShowByRef(content, what, budget, projection);
  return absl::OkStatus();
}

// Returns whether the compressor's answer is the projection. If not, the fault is recorded.
bool TryCompressor(const Compressible<ArtifactReader>& input, const ProjectionRequest& request,
                   v1::Projection& projection) {
  Compressor::Answer answer = request.compressor->Compress(input);
  if (answer.fault == v1::PROJECTOR_FAULT_UNSPECIFIED) {
    const std::string shown = MaskedText(std::move(answer.text)).ShowAll().text;
    std::string text =
        absl::StrCat(shown, shown.ends_with('\n') ? "" : "\n",
                     "[rewritten by Caveman; the original: ", FetchCommand(input.content()), "]\n");
    if (!shown.empty() && text.size() <= request.budget) {
      projection.set_text(std::move(text));
      projection.set_truncated(true);
      projection.set_masked(absl::StrContains(shown, kMask));
      projection.set_projector(v1::PROJECTOR_KIND_CAVEMAN);
      return true;
    }
    answer.fault = v1::PROJECTOR_FAULT_UNUSABLE_ANSWER;
    answer.detail = absl::StrCat("its answer has ", shown.size(), " bytes, for a budget of ",
                                 request.budget, " with the ref");
  }
  projection.set_projector_fault(answer.fault);
  projection.set_projector_fault_detail(OneLine(answer.detail, 400));
  return false;
}

absl::Status ShowText(const Compressible<ArtifactReader>& input, const ProjectionRequest& request,
                      v1::Projection& projection) {
  ArtifactReader& content = input.content();
  const bool fits = projection.fidelity() == v1::FIDELITY_BYPASS;
  const ExcerptRequest asked{.budget = request.budget,
                             .failed = request.failed,
                             .query = request.query,
                             .fetch_command = FetchCommand(content),
                             .max_scanned_bytes = request.max_scanned_bytes};
  if (request.budget < MinExcerptBytes(asked.fetch_command)) {
    PERCH_ASSIGN_OR_RETURN(const std::string whole, content.Read(0, fits ? content.size() : 0));
    MaskedText::Shown shown = MaskedText(whole).ShowAll();
    projection.set_text(std::move(shown.text));
    projection.set_masked(shown.masked);
    if (fits && projection.text().size() <= request.budget) return absl::OkStatus();
    projection.clear_text();
    ShowByRef(content, "text", request.budget, projection);
    return absl::OkStatus();
  }
  if (!fits && request.compressor != nullptr && TryCompressor(input, request, projection)) {
    return absl::OkStatus();
  }
  PERCH_ASSIGN_OR_RETURN(Excerpt excerpt, MakeExcerpt(content, asked));
  projection.set_text(std::move(excerpt.text));
  projection.set_masked(excerpt.masked);
  projection.set_truncated(excerpt.shown.size() != 1 ||
                           excerpt.shown[0].end - excerpt.shown[0].begin < content.size());
  if (projection.truncated()) {
    projection.set_projector(v1::PROJECTOR_KIND_NATIVE);
    projection.set_format(std::move(excerpt.format));
    projection.set_unscanned_bytes(content.size() -
                                   std::min(content.size(), request.max_scanned_bytes));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Projection> Project(ArtifactReader& content, const ProjectionRequest& request) {
  v1::Projection projection;
  const ContentFacts facts = content.facts();
  projection.set_fidelity(Classify(facts, request.budget));
  if (!facts.is_text) {
    ShowByRef(content, "binary, " + content.record().artifact().media_type(), request.budget,
              projection);
  } else if (const auto compressible = Compressible<ArtifactReader>::Check(content)) {
    PERCH_RETURN_IF_ERROR(ShowText(*compressible, request, projection));
  } else if (facts.size > 0) {
    PERCH_RETURN_IF_ERROR(ShowExact(content, request.budget, projection));
  }
  return projection;
}

}  // namespace perch
