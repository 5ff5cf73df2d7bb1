#include "base/unix_user.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/keyctl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"

namespace perch {
namespace {

constexpr std::pair<int, const char*> kSwitchingCapabilities[] = {
    {CAP_SETUID, "CAP_SETUID"}, {CAP_SETGID, "CAP_SETGID"}, {CAP_KILL, "CAP_KILL"}};

// A thread's sets, a bit for each capability.
struct CapabilitySets {
  uint64_t effective = 0;
  uint64_t permitted = 0;
  uint64_t inheritable = 0;
};

constexpr uint64_t BitOf(int capability) { return uint64_t{1} << capability; }

CapabilitySets GetCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> halves{};
  syscall(SYS_capget, &header, halves.data());
  const auto& [low, high] = halves;
  const auto join = [](uint64_t upper, uint64_t lower) { return (upper << 32) | lower; };
  return {join(high.effective, low.effective), join(high.permitted, low.permitted),
          join(high.inheritable, low.inheritable)};
}

bool SetCapabilities(const CapabilitySets& sets) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const auto half = [&sets](int shift) {
    return __user_cap_data_struct{static_cast<uint32_t>(sets.effective >> shift),
                                  static_cast<uint32_t>(sets.permitted >> shift),
                                  static_cast<uint32_t>(sets.inheritable >> shift)};
  };
  std::array halves = {half(0), half(32)};
  return syscall(SYS_capset, &header, halves.data()) == 0;
}

bool SetEffective(uint64_t effective) {
  CapabilitySets sets = GetCapabilities();
  sets.effective = effective;
  return SetCapabilities(sets);
}

// What the kernel checks this thread's access to files by.
bool SetFileIdentity(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
  // The C library's setgroups would change every thread.
#ifdef SYS_setgroups32
  constexpr int kSetGroups = SYS_setgroups32;
#else
  constexpr int kSetGroups = SYS_setgroups;
#endif
  const bool has_groups = syscall(kSetGroups, groups.size(), groups.data()) == 0;
  setfsgid(gid);
  setfsuid(uid);
  // These report no failure, only the value before the call.
  return has_groups && static_cast<gid_t>(setfsgid(gid)) == gid &&
         static_cast<uid_t>(setfsuid(uid)) == uid;
}

std::vector<gid_t> OwnGroups() {
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  return groups;
}

struct Act {
  UnixUser user;
  std::vector<gid_t> own_groups;
  uint64_t own_capabilities = 0;
};
thread_local std::optional<Act> current_act;
thread_local bool lends_capabilities = false;

absl::StatusOr<UniqueFd> OpenRegular(const std::string& path, int flags) {
  UniqueFd file = OpenUntrusted(path, flags);
  struct stat info{};
  if (!file.valid() || fstat(file.get(), &info) != 0) return ErrnoError(path);
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  return file;
}

}  // namespace

absl::StatusOr<UnixUser> FindUnixUser(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings;
  const int error = getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (error != 0) return ErrnoError("cannot read this machine's accounts", error);
  if (found == nullptr) return absl::NotFoundError("this machine has no such user");
  UnixUser user{.name = entry.pw_name,
                .uid = entry.pw_uid,
                .gid = entry.pw_gid,
                .groups = std::vector<gid_t>(NGROUPS_MAX),
                .home = entry.pw_dir,
                .shell = *entry.pw_shell == '\0' ? "/bin/sh" : entry.pw_shell};
  int count = NGROUPS_MAX;
  if (getgrouplist(entry.pw_name, entry.pw_gid, user.groups.data(), &count) < 0) {
    return absl::OutOfRangeError("it is in more groups than a process can be");
  }
  user.groups.resize(count);
  return user;
}

Environment EnvironmentOf(const UnixUser& user, Environment environment) {
  std::erase_if(environment, [inside = JoinPath(user.home, "")](const auto& entry) {
    const auto& [name, value] = entry;
    const bool names_a_place = name.starts_with("XDG_") || name == "TMPDIR" ||
                               name == "CLAUDE_CONFIG_DIR" || name == "CODEX_HOME";
    return names_a_place && !value.starts_with(inside);
  });
  environment["HOME"] = user.home;
  environment["USER"] = environment["LOGNAME"] = user.name;
  environment["SHELL"] = user.shell;
  return environment;
}

absl::Status CheckCanSwitchUsers() {
  const uint64_t permitted = GetCapabilities().permitted;
  std::vector<const char*> missing;
  for (const auto& [capability, name] : kSwitchingCapabilities) {
    if ((permitted & BitOf(capability)) == 0) missing.push_back(name);
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("perch cannot switch users without ", absl::StrJoin(missing, ", ")));
}

absl::StatusOr<ActingAs> ActingAs::Begin(const std::optional<UnixUser>& user) {
  ActingAs acting;
  if (!user) return acting;
  if (current_act) {
    PERCH_CHECK(current_act->user.uid == user->uid);
    return acting;
  }
  PERCH_RETURN_IF_ERROR(CheckCanSwitchUsers());
  // A user namespace or a filter can refuse what the capabilities allow.
  const auto refused = [&] { return ErrnoError("cannot take the rights of " + user->name, EPERM); };
  Act act{*user, OwnGroups(), GetCapabilities().effective};
  if (!SetFileIdentity(geteuid(), getegid(), act.own_groups)) return refused();
  current_act = std::move(act);
  acting.began_ = true;
  // CAP_KILL stays, to end a program that takes too long.
  if (!SetFileIdentity(user->uid, user->gid, user->groups) || !SetEffective(BitOf(CAP_KILL))) {
    return refused();
  }
  return acting;
}

const UnixUser* ActingAs::Current() { return current_act ? &current_act->user : nullptr; }

ActingAs::~ActingAs() {
  if (!began_) return;
  PERCH_CHECK(current_act && SetEffective(current_act->own_capabilities) &&
              SetFileIdentity(geteuid(), getegid(), current_act->own_groups));
  current_act.reset();
}

bool BecomeUser(const UnixUser& user) {
  // Until the exec, this process's memory is a copy of its parent's.
  const auto hide_memory = [] { return prctl(PR_SET_DUMPABLE, 0) == 0; };
  if (!SetEffective(GetCapabilities().permitted) ||
      setgroups(user.groups.size(), user.groups.data()) != 0 ||
      setresgid(user.gid, user.gid, user.gid) != 0 ||
      setresuid(user.uid, user.uid, user.uid) != 0 || !hide_memory() || !SetCapabilities({}) ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return false;
  }
  // A service's keyring would be shared with every other user. Where this fails, so do keyrings.
  syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr);
  return true;
}

void WithholdCapabilities() {
  CapabilitySets sets = GetCapabilities();
  if (sets.inheritable == 0 || lends_capabilities) return;
  // What is not inheritable cannot be ambient.
  sets.inheritable = 0;
  PERCH_CHECK(SetCapabilities(sets));
}

LendingCapabilities::LendingCapabilities() {
  lends_capabilities = true;
  CapabilitySets sets = GetCapabilities();
  sets.inheritable = 0;
  for (const auto& [capability, name] : kSwitchingCapabilities) {
    sets.inheritable |= sets.permitted & BitOf(capability);
  }
  // A program that gets too few says so itself.
  SetCapabilities(sets);
  for (const auto& [capability, name] : kSwitchingCapabilities) {
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
  }
}

LendingCapabilities::~LendingCapabilities() { lends_capabilities = false; }

UniqueFd OpenUntrusted(const std::string& path, int flags) {
  flags |= O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  if (!current_act) return UniqueFd(open(path.c_str(), flags, 0600));
  open_how how{.flags = static_cast<uint64_t>(flags),
               .mode = (flags & O_CREAT) != 0 ? 0600U : 0U,
               .resolve = RESOLVE_NO_MAGICLINKS};
  UniqueFd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
  struct statfs system{};
  if (file.valid() && (fstatfs(file.get(), &system) != 0 || system.f_type == PROC_SUPER_MAGIC)) {
    file.Reset();
    errno = EACCES;
  }
  return file;
}

absl::StatusOr<std::string> ReadUntrusted(const std::string& path, size_t max_bytes) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenRegular(path, O_RDONLY));
  absl::StatusOr<std::string> content = ReadAll(file.get(), max_bytes);
  if (!content.ok()) return WithContext(path, content.status());
  return content;
}

absl::Status WriteUntrusted(const std::string& path, absl::string_view content) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenRegular(path, O_WRONLY | O_CREAT | O_TRUNC));
  return WithContext(path, WriteAll(file.get(), content));
}

}  // namespace perch
