#include "artifacts/store/content_sniffer.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace perch {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* media_type;
};

constexpr Signature kSignatures[] = {
    {0, "\x89PNG\r\n"sv, "image/png"},
    {0, "\xff\xd8\xff"sv, "image/jpeg"},
    {0, "GIF89a"sv, "image/gif"},
    {8, "WEBPVP8"sv, "image/webp"},
    {0, "%PDF-"sv, "application/pdf"},
    {0, "PK\x03\x04"sv, "application/zip"},
    {0, "\x1f\x8b\x08"sv, "application/gzip"},
    {0, "\x28\xb5\x2f\xfd"sv, "application/zstd"},
    {0, "\3757zXZ\0"sv, "application/x-xz"},
    {0, "\177ELF"sv, "application/x-elf"},
    {0, "\0asm"sv, "application/wasm"},
    {0, "SQLite format 3\0"sv, "application/vnd.sqlite3"},
    {257, "ustar\0"sv, "application/x-tar"},
    {257, "ustar  \0"sv, "application/x-tar"},
    {0, "\xff\xfe"sv, "text/plain; charset=utf-16"},
    {0, "\xfe\xff"sv, "text/plain; charset=utf-16"},
};

const char* TypeBySignature(absl::string_view start) {
  for (const auto& [offset, bytes, media_type] : kSignatures) {
    if (std::ranges::equal(absl::ClippedSubstr(start, offset, bytes.size()), bytes)) {
      return media_type;
    }
  }
  return "";
}

// Bell to carriage return, and escape, are usual in a terminal's output.
bool IsUnusualControl(unsigned char byte) {
  return byte < 7 || (byte > 13 && byte < 32 && byte != 27);
}

}  // namespace

void ContentSniffer::Update(absl::string_view piece) {
  if (size_ == 0) signature_type_ = TypeBySignature(piece);
  size_ += piece.size();
  uint32_t controls = 0;
  for (const char byte : piece) controls += IsUnusualControl(byte) ? 1 : 0;
  controls_ += controls;
  // Walking through binary data is slow, so a stretch that starts as such is judged by its start.
  constexpr size_t kStretchBytes = 64 << 10;
  constexpr size_t kSampleBytes = 512;
  for (size_t at = 0; at < piece.size(); at += kStretchBytes) {
    const absl::string_view stretch = piece.substr(at, kStretchBytes);
    const absl::string_view rest = absl::ClippedSubstr(stretch, kSampleBytes);
    const uint64_t before = invalid_;
    CountInvalid(stretch.substr(0, kSampleBytes));
    const uint64_t in_sample = invalid_ - before;
    if (stretch.size() == kStretchBytes && in_sample > kSampleBytes / 4) {
      invalid_ += in_sample * rest.size() / kSampleBytes;
    } else {
      CountInvalid(rest);
    }
  }
}

void ContentSniffer::CountInvalid(absl::string_view piece) {
  constexpr size_t kLongestCharacter = 4;
  std::string joined;
  if (!unfinished_.empty()) piece = joined = absl::StrCat(unfinished_, piece);
  while (true) {
    piece.remove_prefix(ValidUtf8Prefix(piece));
    if (piece.size() < kLongestCharacter) break;
    ++invalid_;
    piece.remove_prefix(1);
  }
  unfinished_ = std::string(piece);
}

// Text may start with "%PDF-" too.
bool ContentSniffer::HasSignature() const { return !signature_type_.empty() && odd_bytes() > 0; }

bool ContentSniffer::is_text() const {
  // One odd byte in ten, and one to spare for a short text.
  return !HasSignature() && odd_bytes() * 10 <= size_ + 10;
}

std::string ContentSniffer::media_type() const {
  if (HasSignature()) return std::string(signature_type_);
  return is_text() ? "text/plain" : "application/octet-stream";
}

}  // namespace perch
