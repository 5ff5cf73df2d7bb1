#include "tests/fakes/proxy/originals.h"

#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace perch::fakes {

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

bool Originals::Keep(const std::string& hash, const std::string& text) const {
  std::error_code error;
  if (std::filesystem::exists(directory_ / hash, error)) return true;
  std::filesystem::create_directories(directory_, error);
  const std::filesystem::path draft = directory_ / absl::StrCat("draft.", gettid());
  if (!(std::ofstream(draft, std::ios::binary) << text).flush()) return false;
  std::filesystem::rename(draft, directory_ / hash, error);
  return !error;
}

std::optional<std::string> Originals::Find(std::string_view handle) const {
  constexpr const char* kDigits = "0123456789abcdef";
  handle = handle.substr(0, handle.find_last_of(kDigits) + 1);
  handle.remove_prefix(handle.find_last_not_of(kDigits) + 1);
  const std::ifstream file(directory_ / handle, std::ios::binary);
  if (handle.empty() || !file) return std::nullopt;
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string Elide(const std::string& text, const std::string& note) {
  constexpr size_t kKeptAtEachEnd = 128;
  const auto start_of_character = [&text](size_t offset) {
    while ((text[offset] & 0xC0) == 0x80) --offset;
    return offset;
  };
  const size_t from = start_of_character(kKeptAtEachEnd);
  const size_t to = start_of_character(text.size() - kKeptAtEachEnd);
  return absl::StrCat(text.substr(0, from), "\n[", to - from, " bytes ", note, "]\n",
                      text.substr(to));
}

}  // namespace perch::fakes
