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
  // Walking through binary data is slow, and would change no answer.
  if (settled_as_binary_) return;
  size_ += piece.size();
  uint32_t controls = 0;
  for (const char byte : piece) controls += IsUnusualControl(byte) ? 1 : 0;
  controls_ += controls;
  CountInvalid(piece);
  settled_as_binary_ = invalid_ > 0 && LooksBinary();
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

bool ContentSniffer::LooksBinary() const {
  // One odd byte in ten, and one to spare for a short text.
  return (controls_ + invalid_ + (unfinished_.empty() ? 0 : 1)) * 10 > size_ + 10;
}

std::string ContentSniffer::media_type() const {
  if (!signature_type_.empty()) return std::string(signature_type_);
  return settled_as_binary_ || LooksBinary() ? "application/octet-stream" : kTextMediaType;
}

}  // namespace perch
