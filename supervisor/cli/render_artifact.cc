#include "supervisor/cli/render_artifact.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/units.h"

namespace perch {

std::string RenderTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S %Z", FromProto(time), absl::LocalTimeZone());
}

std::string RenderRef(const v1::ArtifactRef& artifact) {
  if (artifact.ref().empty()) return "";
  return absl::StrCat(artifact.ref(), " (", FormatSize(artifact.size()), ")");
}

std::string RenderArtifact(const v1::Artifact& artifact, Style style) {
  Table table;
  table.AddField("ref", artifact.content().ref());
  table.AddField("size", absl::StrCat(Counted(artifact.content().size(), "byte"), ", ",
                                      Counted(artifact.lines(), "line")));
  table.AddField("sha256", artifact.content().sha256());
  table.AddField("type", artifact.media_type());
  if (artifact.kind() != v1::CONTENT_KIND_UNSPECIFIED) {
    table.AddField("kind", EnumWords(artifact.kind()));
  }
  table.AddField("purposes", absl::StrJoin(artifact.purposes(), ", "));
  if (!artifact.expired()) table.AddField("stored", FormatSize(artifact.stored_bytes()));
  table.AddField("owner", artifact.owner());
  if (artifact.has_create_time()) table.AddField("created", RenderTime(artifact.create_time()));
  if (artifact.expired()) {
    table.AddField(artifact.purged() ? "purged" : "expired", RenderTime(artifact.expire_time()));
  } else if (artifact.pinned()) {
    table.AddField("expires", "never, since it is pinned");
  } else {
    table.AddField("expires",
                   artifact.has_expire_time() ? RenderTime(artifact.expire_time()) : "never");
  }
  return table.Render(style);
}

std::string RenderStoreUse(const v1::StoreStatus& store) {
  return FormatSize(store.stored_bytes()) +
         (store.has_quota_bytes() ? " of " + FormatSize(store.quota_bytes()) : ", no quota");
}

std::string RenderArtifacts(const v1::ListArtifactsResponse& page, bool first, Style style) {
  Table table;
  if (first) table.AddHeader({"REF", "SIZE", "CREATED", "PINNED", "OWNER"});
  for (const v1::Artifact& artifact : page.artifacts()) {
    table.AddRow({{artifact.content().ref()},
                  {FormatSize(artifact.content().size())},
                  {RenderTime(artifact.create_time())},
                  {artifact.pinned() ? "pinned" : "-"},
                  {artifact.owner()}});
  }
  return table.Render(style);
}

std::vector<std::string> RemarksOn(const v1::Projection& projection) {
  std::vector<std::string> remarks;
  if (projection.projector_fault() != v1::PROJECTOR_FAULT_UNSPECIFIED) {
    remarks.push_back(absl::StrCat("the native projector answered (",
                                   EnumWords(projection.projector_fault()),
                                   "): ", projection.projector_fault_detail()));
  }
  if (projection.unscanned_bytes() > 0) {
    remarks.push_back(
        absl::StrCat(FormatSize(projection.unscanned_bytes()),
                     " in the middle was not looked at; `perch project --ref` looks at all"));
  }
  return remarks;
}

std::vector<std::string> RemarksOn(const v1::Projection& projection,
                                   const v1::ProjectArtifactRequest& request) {
  std::vector<std::string> remarks = RemarksOn(projection);
  if (!request.query().empty() && projection.truncated() &&
      projection.projector() != v1::PROJECTOR_KIND_NATIVE) {
    remarks.emplace_back("the query was not used, since no lines were chosen; grep finds them");
  }
  return remarks;
}

std::string RenderSearchCaveat(const v1::Artifact& artifact) {
  const std::string& type = artifact.media_type();
  if (absl::StartsWith(type, "text/") && !absl::StrContains(type, "charset")) return "";
  return absl::StrCat("the content is ", type, ", and was searched as UTF-8");
}

std::string GrepFormatter::Format(const v1::GrepLine& line, absl::string_view text) {
  const bool gap = separates_ && last_number_ != 0 && line.number() > last_number_ + 1;
  last_number_ = line.number();
  std::string shown =
      absl::StrCat(gap ? "--\n" : "", line.number(), line.matched() ? ":" : "-", text);
  if (line.truncated()) {
    absl::StrAppend(&shown, " [line cut to bytes ", line.offset(), "-",
                    line.offset() + line.text().size() - 1, "]");
  }
  return shown + "\n";
}

}  // namespace perch
