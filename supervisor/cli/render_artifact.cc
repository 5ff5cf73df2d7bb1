#include "supervisor/cli/render_artifact.h"

#include "absl/strings/str_cat.h"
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
  if (!artifact.expired()) table.AddField("stored", FormatSize(artifact.stored_bytes()));
  table.AddField("owner", artifact.owner());
  if (artifact.has_create_time()) table.AddField("created", RenderTime(artifact.create_time()));
  if (artifact.expired()) {
    table.AddField("expired", RenderTime(artifact.expire_time()));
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

std::string RenderProjectionNote(const v1::ProjectArtifactResponse& response) {
  std::string note = "ref " + RenderRef(response.artifact().content());
  if (response.failed()) note += "; status: failed";
  const v1::Projection& projection = response.projection();
  if (projection.projector_fault() != v1::PROJECTOR_FAULT_UNSPECIFIED) {
    absl::StrAppend(&note, "; the native projector answered (",
                    EnumWords(projection.projector_fault()),
                    "): ", projection.projector_fault_detail());
  }
  return note;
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
