#include "artifacts/projection/engine/edits.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "artifacts/projection/engine/control_codes.h"

namespace perch {
namespace {

absl::string_view Replacement(const Edit& edit) {
  if (edit.kind == Edit::Kind::kMask) return kMask;
  return edit.kind == Edit::Kind::kBreakLine ? "\n" : "";
}

// One edit for each run of control codes, and each overstrike.
std::vector<Edit> FindControlEdits(absl::string_view raw) {
  std::vector<Edit> edits;
  for (size_t at = 0, plain = 0; (at = FindControlCode(raw, at)) < raw.size(); plain = at) {
    if (raw[at] == '\n') {
      ++at;
      continue;
    }
    if (const Overstrike lost = OverstrikeAt(raw, plain, at); lost.end != 0) {
      edits.push_back({lost.begin, at = lost.end});
      continue;
    }
    const size_t begin = at;
    size_t after_return = 0;
    while (at < raw.size() && raw[at] != '\n' && FindControlCode(raw.substr(at, 2), 0) == 0) {
      if (PartsText(raw, at)) after_return = at + 1;
      at += ControlCodeLength(raw.substr(at));
    }
    const bool is_within_line =
        begin > 0 && raw[begin - 1] != '\n' && at < raw.size() && raw[at] != '\n';
    if (after_return != 0 && is_within_line) {
      edits.push_back({begin, after_return, Edit::Kind::kBreakLine});
      if (after_return < at) edits.push_back({after_return, at});
    } else {
      edits.push_back({begin, at});
    }
  }
  return edits;
}

}  // namespace

std::vector<Edit> FindEdits(absl::string_view raw) {
  const std::vector<Edit> controls = FindControlEdits(raw);
  std::string plain;
  AppendEdited(raw, controls, 0, raw.size(), plain);

  std::vector<Edit> edits;
  auto control = controls.begin();
  size_t removed = 0;
  // Passes the control codes before byte `at` of `plain`, and returns that byte's place in `raw`.
  const auto advance = [&](size_t at, bool keep) {
    for (; control != controls.end() && control->begin <= at + removed; ++control) {
      removed += control->end - control->begin - Replacement(*control).size();
      if (keep) edits.push_back(*control);
    }
    return at + removed;
  };
  for (const Credential& credential : FindCredentials(plain)) {
    const size_t begin = advance(credential.begin, true);
    edits.push_back({begin, advance(credential.end - 1, false) + 1, Edit::Kind::kMask});
  }
  edits.insert(edits.end(), control, controls.end());
  return edits;
}

bool AppendEdited(absl::string_view raw, const std::vector<Edit>& edits, size_t begin, size_t end,
                  std::string& out) {
  bool masked = false;
  auto edit = std::ranges::lower_bound(edits, begin, {}, &Edit::begin);
  for (; edit != edits.end() && edit->begin < end; ++edit) {
    absl::StrAppend(&out, raw.substr(begin, edit->begin - begin), Replacement(*edit));
    masked |= edit->kind == Edit::Kind::kMask;
    begin = edit->end;
  }
  absl::StrAppend(&out, raw.substr(begin, end - begin));
  return masked;
}

}  // namespace perch
