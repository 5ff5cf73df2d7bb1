#include "tests/fakes/agent/conversation.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace perch::fakes {
namespace {

std::filesystem::path TotalsFile(const std::string& id) {
  std::error_code error;
  std::filesystem::path temp = std::filesystem::temp_directory_path(error);
  if (error) temp = "/tmp";
  // The id comes from the command line, so it is not used as a path.
  return temp / absl::StrCat("perch-fake-agent-", getuid()) /
         absl::StrCat(absl::Hex(std::hash<std::string>()(id)));
}

std::string NewId(Cli cli) {
  if (cli != Cli::kOpenCode) return RandomUuid();
  return "ses_" + absl::StrReplaceAll(RandomUuid(), {{"-", ""}});
}

}  // namespace

Conversation::Conversation(const Invocation& invocation)
    : id_(invocation.conversation_id.empty() ? NewId(invocation.cli) : invocation.conversation_id) {
  if (!invocation.resumes) return;
  std::ifstream(TotalsFile(id_)) >> earlier_.input >> earlier_.cache_read >> earlier_.cache_write >>
      earlier_.output;
}

absl::Status Conversation::Spend(const Usage& usage) {
  this_launch_ = this_launch_ + usage;
  const std::filesystem::path path = TotalsFile(id_);
  mkdir(path.parent_path().c_str(), 0700);
  const Usage sum = total();
  std::ofstream file(path);
  file << sum.input << ' ' << sum.cache_read << ' ' << sum.cache_write << ' ' << sum.output << '\n';
  if (file.flush()) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path.string());
}

std::string RandomUuid() {
  static std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  const auto bits = [](unsigned count) { return generator() >> (64 - count); };
  return absl::StrFormat("%08x-%04x-4%03x-8%03x-%012x", bits(32), bits(16), bits(12), bits(12),
                         bits(48));
}

}  // namespace perch::fakes
