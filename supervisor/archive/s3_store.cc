#include "supervisor/archive/s3_store.h"

#include <libxml/parser.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/error_reason.h"
#include "base/files.h"
#include "base/steady_time.h"
#include "supervisor/archive/signed_http.h"

namespace perch {
namespace {

// S3 takes up to 10,000 parts, all but the last of 5 MiB or more.
constexpr uint64_t kPartBytes = 8 << 20;
constexpr uint64_t kMaxParts = 9'000;
// So that a store which hangs does not tie up a thread for each caller.
constexpr absl::Duration kPauseAfterSilence = absl::Seconds(5);

using Query = std::map<std::string, std::string>;

// The children of an XML element that hold text, and those that hold such children.
struct Element {
  std::string Text(const std::string& name) const {
    const auto found = texts.find(name);
    return found == texts.end() ? "" : found->second;
  }

  std::string name;
  std::map<std::string, std::string> texts;
  std::vector<Element> children;
};

const char* Chars(const xmlChar* text) { return reinterpret_cast<const char*>(text); }

Element ReadTexts(const xmlNode& node) {
  Element element{.name = Chars(node.name)};
  for (const xmlNode* child = node.children; child != nullptr; child = child->next) {
    if (child->type != XML_ELEMENT_NODE || child->children == nullptr) continue;
    if (child->children->type == XML_TEXT_NODE) {
      element.texts[Chars(child->name)] = Chars(child->children->content);
    }
  }
  return element;
}

// It has no name if `text` is not XML.
Element ParseXml(const std::string& text) {
  const std::unique_ptr<xmlDoc, decltype(&xmlFreeDoc)> document(
      xmlReadMemory(text.data(), static_cast<int>(text.size()), nullptr, nullptr,
                    XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING),
      xmlFreeDoc);
  const xmlNode* root = document ? xmlDocGetRootElement(document.get()) : nullptr;
  if (root == nullptr) return {};
  Element element = ReadTexts(*root);
  for (const xmlNode* child = root->children; child != nullptr; child = child->next) {
    if (child->type == XML_ELEMENT_NODE) element.children.push_back(ReadTexts(*child));
  }
  return element;
}

// The far future if it is not a time, so that nothing is taken for old.
absl::Time ReadTime(const std::string& text) {
  absl::Time time;
  return absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) ? time : absl::InfiniteFuture();
}

std::string PercentEncoded(absl::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter) || absl::StrContains("-_.~", letter)) {
      encoded += letter;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(letter));
    }
  }
  return encoded;
}

// Appends to `part` until it has `size` bytes or more, or `source` ends.
absl::Status FillPart(const ObjectStore::Source& source, uint64_t size, std::string& part) {
  while (part.size() < size) {
    PERCH_ASSIGN_OR_RETURN(const std::string piece, source());
    if (piece.empty()) break;
    part += piece;
  }
  return absl::OkStatus();
}

class S3Store final : public ObjectStore {
 public:
  S3Store(ArchiveConfig config, std::unique_ptr<SignedHttp> http)
      : config_(std::move(config)), http_(std::move(http)) {}

  absl::Status Put(const std::string& key, absl::string_view bytes) override {
    return Expected(Send({.method = "PUT", .url = UrlOf(key), .body = bytes}).status());
  }

  absl::Status Upload(const std::string& key, uint64_t size, const Source& source) override {
    const uint64_t part_bytes = std::max(kPartBytes, size / kMaxParts);
    std::string part;
    part.reserve(std::min(size, part_bytes + (2 << 20)));
    PERCH_RETURN_IF_ERROR(FillPart(source, part_bytes, part));
    if (part.size() < part_bytes) return Put(key, part);

    PERCH_RETURN_IF_ERROR(AbandonUploads(key, absl::InfiniteFuture()));
    PERCH_ASSIGN_OR_RETURN(const Element begun,
                           Ask({.method = "POST", .url = UrlOf(key, {{"uploads", ""}})},
                               "InitiateMultipartUploadResult"));
    const std::string id = begun.Text("UploadId");
    absl::Status status = Expected(UploadParts(key, id, part_bytes, source, part));
    if (!status.ok()) Abort(key, id).IgnoreError();
    return status;
  }

  absl::Status Download(const std::string& key, const Sink& sink) override {
    return Send({.url = UrlOf(key), .sink = sink}).status();
  }

  absl::Status Delete(const std::string& key) override {
    return UnlessMissing(Send({.method = "DELETE", .url = UrlOf(key)}).status());
  }

  absl::Status List(const std::string& prefix, const Visitor& visit) override {
    return ListPages(prefix, {}, "Contents", "Key", visit);
  }

  absl::Status ListFolders(const std::string& prefix, const Visitor& visit) override {
    return ListPages(prefix, {{"delimiter", "/"}}, "CommonPrefixes", "Prefix", visit);
  }

  absl::Status AbandonUploads(const std::string& prefix, absl::Time time) override {
    // One page of 1,000. Any more go the next time.
    PERCH_ASSIGN_OR_RETURN(const Element page,
                           Ask({.url = BucketUrl("", {{"prefix", Whole(prefix)}, {"uploads", ""}})},
                               "ListMultipartUploadsResult"));
    for (const Element& upload : page.children) {
      const std::optional<std::string> key = OwnKey(upload.Text("Key"), prefix);
      if (upload.name != "Upload" || !key) continue;
      if (time == absl::InfiniteFuture() || StartOf(*key, upload) < time) {
        PERCH_RETURN_IF_ERROR(Abort(*key, upload.Text("UploadId")));
      }
    }
    return absl::OkStatus();
  }

  void Interrupt() override { http_->Interrupt(); }

 private:
  std::string Whole(const std::string& key) const { return absl::StrCat(config_.prefix, "/", key); }

  // Nothing for what perch cannot have written under `prefix`.
  std::optional<std::string> OwnKey(const std::string& whole, const std::string& prefix) const {
    const auto is_plain = [](char letter) {
      return absl::ascii_isalnum(letter) || absl::StrContains("/-_", letter);
    };
    if (!absl::StartsWith(whole, Whole(prefix))) return std::nullopt;
    std::string key = whole.substr(Whole("").size());
    if (!std::ranges::all_of(key, is_plain)) return std::nullopt;
    return key;
  }

  std::string BucketUrl(const std::string& path, const Query& query) const {
    std::string url = absl::StrCat(config_.url, "/", config_.bucket, path);
    const char* separator = "?";
    for (const auto& [name, value] : query) {
      absl::StrAppend(&url, std::exchange(separator, "&"), name, "=", PercentEncoded(value));
    }
    return url;
  }

  std::string UrlOf(const std::string& key, const Query& query = {}) const {
    return BucketUrl("/" + Whole(key), query);
  }

  absl::Status UploadParts(const std::string& key, const std::string& id, uint64_t part_bytes,
                           const Source& source, std::string& part) {
    std::string parts = "<CompleteMultipartUpload>";
    for (int number = 1; !part.empty(); ++number) {
      // Some stores want all but the last of one size.
      const absl::string_view body = absl::string_view(part).substr(0, part_bytes);
      const Query query = {{"partNumber", absl::StrCat(number)}, {"uploadId", id}};
      PERCH_ASSIGN_OR_RETURN(const SignedHttp::Reply reply,
                             Send({.method = "PUT", .url = UrlOf(key, query), .body = body}));
      absl::StrAppend(&parts, "<Part><PartNumber>", number, "</PartNumber><ETag>",
                      absl::StrReplaceAll(reply.etag, {{"&", "&amp;"}, {"<", "&lt;"}}),
                      "</ETag></Part>");
      part.erase(0, body.size());
      PERCH_RETURN_IF_ERROR(FillPart(source, part_bytes, part));
    }
    parts += "</CompleteMultipartUpload>";
    return Ask({.method = "POST", .url = UrlOf(key, {{"uploadId", id}}), .body = parts},
               "CompleteMultipartUploadResult")
        .status();
  }

  absl::Time StartOf(const std::string& key, const Element& upload) {
    if (!upload.Text("Initiated").empty()) return ReadTime(upload.Text("Initiated"));
    // SeaweedFS gives only the times of the parts.
    const Query query = {{"max-parts", "1"}, {"uploadId", upload.Text("UploadId")}};
    const Element parts = Ask({.url = UrlOf(key, query)}, "ListPartsResult").value_or(Element());
    const auto first = std::ranges::find(parts.children, "Part", &Element::name);
    return ReadTime(first == parts.children.end() ? "" : first->Text("LastModified"));
  }

  absl::Status Abort(const std::string& key, const std::string& id) {
    return UnlessMissing(
        Send({.method = "DELETE", .url = UrlOf(key, {{"uploadId", id}})}).status());
  }

  absl::Status ListPages(const std::string& prefix, Query query, absl::string_view element,
                         const std::string& field, const Visitor& visit) {
    query["list-type"] = "2";
    query["prefix"] = Whole(prefix);
    while (true) {
      PERCH_ASSIGN_OR_RETURN(const Element page,
                             Ask({.url = BucketUrl("", query)}, "ListBucketResult"));
      for (const Element& entry : page.children) {
        const std::optional<std::string> key = OwnKey(entry.Text(field), prefix);
        if (entry.name != element || !key) continue;
        PERCH_ASSIGN_OR_RETURN(const bool more,
                               visit({*key, ReadTime(entry.Text("LastModified"))}));
        if (!more) return absl::OkStatus();
      }
      if (page.Text("IsTruncated") != "true") return absl::OkStatus();
      const std::string next = page.Text("NextContinuationToken");
      if (next.empty() || next == std::exchange(query["continuation-token"], next)) {
        return Fault("does not answer as S3 does: its listing does not go on");
      }
    }
  }

  // For a reply in XML, which can be an error in spite of its 200.
  absl::StatusOr<Element> Ask(const SignedHttp::Request& request, absl::string_view root) {
    const absl::StatusOr<SignedHttp::Reply> reply = Send(request);
    PERCH_RETURN_IF_ERROR(Expected(reply.status()));
    Element element = ParseXml(reply->body);
    if (element.name != root) return Expected(Refusal(*reply));
    return element;
  }

  absl::StatusOr<SignedHttp::Reply> Send(const SignedHttp::Request& request) {
    if (const std::lock_guard lock(mutex_); SteadyNow() < silent_until_) return silence_;
    absl::Status sink_error;
    absl::StatusOr<SignedHttp::Reply> reply = http_->Send(request, sink_error);
    PERCH_RETURN_IF_ERROR(sink_error);
    if (reply.ok()) return reply->status / 100 == 2 ? std::move(reply) : Refusal(*reply);
    absl::Status error = Fault(absl::StrCat("cannot be reached: ", reply.status().message()));
    if (absl::IsDeadlineExceeded(reply.status())) {
      const std::lock_guard lock(mutex_);
      silent_until_ = SteadyNow() + kPauseAfterSilence;
      silence_ = error;
    }
    return error;
  }

  // Of the store's words it repeats only the code, since the rest may quote the request.
  absl::Status Refusal(const SignedHttp::Reply& reply) const {
    const std::string code = ParseXml(reply.body).Text("Code");
    if (code == "NoSuchKey" || code == "NoSuchUpload") return absl::NotFoundError(code);
    if (code == "NoSuchBucket") {
      return Fault(absl::StrCat("has no bucket \"", config_.bucket, "\": create it"));
    }
    if (code == "InvalidAccessKeyId") {
      return Fault("does not know the access key in " + config_.access_key_variable);
    }
    if (code == "SignatureDoesNotMatch") {
      return Fault("refuses the secret key in " + config_.secret_key_variable);
    }
    if (code == "AccessDenied") {
      return Fault(absl::StrCat("denies the key in ", config_.access_key_variable,
                                " access to the bucket \"", config_.bucket, "\""));
    }
    if (code == "RequestTimeTooSkewed") return Fault("and this machine disagree on the time");
    if (code == "AuthorizationHeaderMalformed" || reply.status / 100 == 3) {
      return Fault(
          "has the bucket at another address or in another region: check archive.url and "
          "archive.region");
    }
    if (code.empty() || code.size() > 64 || !std::ranges::all_of(code, absl::ascii_isalpha)) {
      return Fault(absl::StrCat("does not answer as S3 does: HTTP ", reply.status));
    }
    return Fault(absl::StrCat("refuses a request: ", code, ", HTTP ", reply.status));
  }

  absl::Status Fault(absl::string_view what) const {
    return WithReason(
        absl::UnavailableError(absl::StrCat("the archive at ", config_.url, " ", what)), "archive");
  }

  // For a request to which NOT_FOUND is no answer.
  absl::Status Expected(const absl::Status& status) const {
    if (!absl::IsNotFound(status)) return status;
    return Fault(absl::StrCat("refuses a request: ", status.message()));
  }

  static absl::Status UnlessMissing(const absl::Status& status) {
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  const ArchiveConfig config_;
  const std::unique_ptr<SignedHttp> http_;
  std::mutex mutex_;
  absl::Time silent_until_ = absl::InfinitePast();
  absl::Status silence_;
};

absl::StatusOr<std::string> ReadCredential(const Environment& environment,
                                           const std::string& name) {
  // A secret that is kept in a file often ends in a line feed.
  std::string value(absl::StripAsciiWhitespace(ValueOf(environment, name)));
  if (!value.empty() && std::ranges::all_of(value, absl::ascii_isgraph)) return value;
  return absl::FailedPreconditionError(
      absl::StrCat("the archive needs a key in the daemon's variable ", name, ", which ",
                   value.empty() ? "is not set" : "holds more than one word"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ObjectStore>> OpenS3Store(const ArchiveConfig& config,
                                                         const Environment& environment,
                                                         absl::Duration patience) {
  SignedHttp::Options options{
      .region = config.region, .authority = config.authority, .patience = patience};
  PERCH_ASSIGN_OR_RETURN(options.access_key,
                         ReadCredential(environment, config.access_key_variable));
  PERCH_ASSIGN_OR_RETURN(options.secret_key,
                         ReadCredential(environment, config.secret_key_variable));
  if (!config.authority.empty()) {
    PERCH_RETURN_IF_ERROR(
        WithContext("archive.authority", ReadFile(config.authority, 16 << 20).status()));
  }
  PERCH_ASSIGN_OR_RETURN(std::unique_ptr<SignedHttp> http, SignedHttp::Create(std::move(options)));
  xmlInitParser();
  return std::make_unique<S3Store>(config, std::move(http));
}

}  // namespace perch
