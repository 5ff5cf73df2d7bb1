#include "artifacts/store/artifact_store.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr absl::string_view kRefPrefix = "art_";

std::string KeyOf(const std::string& tenant, const std::string& ref) {
  return absl::StrCat("artifact/", tenant, "/", ref);
}

}  // namespace

ArtifactWriter ArtifactStore::Create(const std::string& session_id, absl::string_view role) const {
  const std::string ref = absl::StrCat(kRefPrefix, DerivedId(absl::StrCat(session_id, "/", role)));
  store::v1::ArtifactRecord record;
  record.mutable_artifact()->set_ref(ref);
  record.set_session_id(session_id);
  *record.mutable_create_time() = ToProto(absl::Now());
  return {std::move(record), FileOf(ref)};
}

void ArtifactStore::Index(const std::string& tenant, const store::v1::ArtifactRecord& record,
                          Batch& batch) {
  batch.Put(KeyOf(tenant, record.artifact().ref()), record.SerializeAsString());
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(const std::string& tenant,
                                                   const std::string& ref) const {
  const absl::StatusOr<std::string> value = database_.Get(KeyOf(tenant, ref));
  if (absl::IsNotFound(value.status())) {
    return absl::NotFoundError(absl::StrCat("no artifact has the ref \"", OneLine(ref, 64), "\""));
  }
  PERCH_RETURN_IF_ERROR(value.status());
  store::v1::ArtifactRecord record;
  if (!record.ParseFromString(*value)) {
    return absl::DataLossError(absl::StrCat("the record of ", ref, " is damaged"));
  }
  return Open(std::move(record));
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(store::v1::ArtifactRecord record) const {
  const std::string file = FileOf(record.artifact().ref());
  return ArtifactReader::Open(std::move(record), file);
}

std::string ArtifactStore::FileOf(const std::string& ref) const {
  return absl::StrCat(directory_, "/", ref.substr(kRefPrefix.size(), 2), "/", ref);
}

}  // namespace perch
