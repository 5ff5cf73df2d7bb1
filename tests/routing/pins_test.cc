#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/sha256.h"
#include "routing/paths/pinned_program.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

constexpr char kIsolated[] = "include-system-site-packages = false\n";

void Put(const std::string& path, absl::string_view content) {
  std::filesystem::create_directories(ParentOf(path));
  ASSERT_TRUE(WriteFile(path, content).ok());
  chmod(path.c_str(), 0700);
}

void Link(const std::string& path, const std::string& target) {
  std::filesystem::remove(path);
  std::filesystem::create_symlink(target, path);
}

std::string MessageOf(const absl::Status& status, absl::StatusCode code) {
  EXPECT_EQ(status.code(), code) << status;
  return std::string(status.message());
}

std::string OutputOf(const PinnedProgram& pinned, const Program& program) {
  Pipe output = MakePipe().value();
  const pid_t pid = pinned.Spawn(program, {-1, output.write.get(), output.write.get()}).value();
  output.write.Reset();
  std::string text = ReadAll(output.read.get(), 1 << 20).value();
  waitpid(pid, nullptr, 0);
  return text;
}

class PinsTest : public testing::Test {
 protected:
  PinsTest() {
    Put(interpreter_, "interpreter");
    Put(venv_ + "/pyvenv.cfg", kIsolated);
    Put(script_, "script");
    Put(packages_ + "/tool.py", "one");
    Link(venv_ + "/bin/python", interpreter_);
    Link(venv_ + "/lib64", "lib");
  }

  std::string Digest() { return DigestOfProgram(script_, cache_).value(); }
  std::string Refusal() {
    return MessageOf(DigestOfProgram(script_, cache_).status(),
                     absl::StatusCode::kFailedPrecondition);
  }

  const TemporaryDirectory temporary_;
  const std::string root_ = RealPath(temporary_.path()).value();
  const std::string cache_ = root_ + "/cache";
  const std::string interpreter_ = root_ + "/python";
  const std::string venv_ = root_ + "/venv";
  const std::string script_ = venv_ + "/bin/tool";
  const std::string packages_ = venv_ + "/lib/site-packages";
};

TEST_F(PinsTest, AFileRunsAsItWasHashed) {
  const std::string text = "#!/bin/sh\necho pinned \"$1\"\n";
  Put(root_ + "/proxy", text);
  EXPECT_EQ(DigestOfProgram(root_ + "/proxy", cache_).value(), Sha256Hex(text));
  const auto pinned = PinnedProgram::Load(root_ + "/proxy", Sha256Hex(text), cache_).value();
  Put(root_ + "/proxy", "#!/bin/sh\necho swapped\n");
  EXPECT_EQ(OutputOf(pinned, {.argv = {"x"}}), "pinned x\n");
  EXPECT_TRUE(pinned.CheckUnchanged().ok());
}

TEST_F(PinsTest, AMismatchGivesBothDigestsAndTheRemedy) {
  for (const std::string& binary : {script_, interpreter_}) {
    const std::string found = DigestOfProgram(binary, cache_).value();
    for (const std::string& pin : {std::string(64, 'a'), std::string()}) {
      EXPECT_THAT(
          MessageOf(PinnedProgram::Load(binary, pin, cache_).status(), absl::StatusCode::kDataLoss),
          AllOf(HasSubstr(found), HasSubstr(pin), HasSubstr("`perch pin` records")));
    }
  }
}

TEST_F(PinsTest, AMissingProgramOrInterpreterIsNotFound) {
  EXPECT_TRUE(absl::IsNotFound(PinnedProgram::Load(root_ + "/none", "", cache_).status()));
  EXPECT_TRUE(absl::IsNotFound(DigestOfProgram(root_, cache_).status()));
  std::filesystem::remove(interpreter_);
  EXPECT_THAT(MessageOf(DigestOfProgram(script_, cache_).status(), absl::StatusCode::kNotFound),
              HasSubstr("no interpreter"));
}

TEST_F(PinsTest, TheDigestIsThatOfTheDocumentedManifest) {
  Link(venv_ + "/gone", "nowhere");
  // clang-format off
  const std::vector<std::string> fields = {
      "bin/python", "outside", interpreter_, Sha256Hex("interpreter"),
      "bin/tool", "file", "", Sha256Hex("script"),
      "gone", "dangling", "nowhere", "",
      "lib/site-packages/tool.py", "file", "", Sha256Hex("one"),
      "lib64", "link", "lib", "./lib",
      "pyvenv.cfg", "file", "", Sha256Hex(kIsolated), ""};
  // clang-format on
  EXPECT_EQ(Digest(), Sha256Hex(absl::StrJoin(fields, std::string(1, '\0'))));
  Link(root_ + "/shortcut", script_);
  EXPECT_EQ(DigestOfProgram(root_ + "/shortcut", cache_).value(), Digest());
}

TEST_F(PinsTest, AChangeIsSeenEvenWithTheSameSizeAndMtime) {
  for (const std::string& file : {packages_ + "/tool.py", interpreter_}) {
    const std::string before = Digest();
    const auto time = std::filesystem::last_write_time(file);
    Put(file, std::string(std::filesystem::file_size(file), 'x'));
    std::filesystem::last_write_time(file, time);
    EXPECT_NE(Digest(), before) << file;
  }
}

TEST_F(PinsTest, BytecodeIsLeftOutUnlessALinkLeadsToIt) {
  const std::string before = Digest();
  Put(packages_ + "/__pycache__/tool.pyc", "one");
  EXPECT_EQ(Digest(), before);
  Link(packages_ + "/other.pyc", "__pycache__/tool.pyc");
  const std::string linked = Digest();
  Put(packages_ + "/__pycache__/tool.pyc", "two");
  EXPECT_NE(Digest(), linked);
}

TEST_F(PinsTest, AnUnchangedEnvironmentIsNotReadAgain) {
  Digest();
  const std::string record = JoinPath(cache_, Sha256Hex(venv_));
  const std::string planted(64, 'b');
  Put(record, ReadFile(record, 128)->substr(0, 64) + planted);
  EXPECT_EQ(Digest(), planted);
}

TEST_F(PinsTest, ADamagedOrUnusableCacheChangesNoDigest) {
  const std::string digest = Digest();
  std::filesystem::resize_file(JoinPath(cache_, Sha256Hex(venv_)), 100);
  EXPECT_EQ(Digest(), digest);
  EXPECT_EQ(DigestOfProgram(script_, interpreter_ + "/cache").value(), digest);
}

TEST_F(PinsTest, ConcurrentCallersAgree) {
  std::array<std::string, 8> digests;
  {
    std::vector<std::jthread> callers;
    callers.reserve(digests.size());
    for (std::string& digest : digests) callers.emplace_back([&] { digest = Digest(); });
  }
  EXPECT_THAT(digests, Each(DigestOfProgram(script_, root_ + "/fresh").value()));
}

TEST_F(PinsTest, AWriteDuringHashingLeavesNoStaleDigest) {
  {
    const std::jthread writer([this] {
      for (int turn = 0; turn < 200; ++turn) Put(packages_ + "/tool.py", absl::StrCat(turn % 10));
    });
    const absl::Status status = DigestOfProgram(script_, cache_).status();
    EXPECT_TRUE(status.ok() || absl::IsAborted(status)) << status;
  }
  EXPECT_EQ(Digest(), DigestOfProgram(script_, root_ + "/fresh").value());
}

TEST_F(PinsTest, AChangeAfterLoadIsSeenEvenIfItIsUndone) {
  const auto pinned = PinnedProgram::Load(script_, Digest(), cache_).value();
  EXPECT_TRUE(pinned.CheckUnchanged().ok());
  Put(packages_ + "/tool.py", "two");
  Put(packages_ + "/tool.py", "one");
  EXPECT_TRUE(absl::IsDataLoss(pinned.CheckUnchanged()));
}

TEST_F(PinsTest, RefusesTheSystemsPackages) {
  for (const char* settings : {"Include-System-Site-Packages = True\r\n", "home = /usr/bin\n"}) {
    Put(venv_ + "/pyvenv.cfg", settings);
    EXPECT_THAT(Refusal(), HasSubstr("include-system-site-packages"));
  }
}

TEST_F(PinsTest, RefusesASearchPathThatLeadsOutside) {
  Put(packages_ + "/weights/model.pth", "/not/a/search/path");
  Put(packages_ + "/extra.pth", "# /comment\r\nimport os\r\n../vendor\r\n" + venv_ + "/lib64\r\n");
  EXPECT_TRUE(DigestOfProgram(script_, cache_).ok());
  for (const char* line : {"/opt/source", "../../../later", "__pycache__",
                           "import __editable___tool_finder; __editable___tool_finder.install()"}) {
    Put(packages_ + "/extra.pth", line);
    EXPECT_THAT(Refusal(), HasSubstr("lib/site-packages/extra.pth")) << line;
  }
}

TEST_F(PinsTest, RefusesALinkedDirectoryOutsideAndASpecialFile) {
  Put(venv_ + "-source/tool.py", "one");
  Link(packages_ + "/odd", venv_ + "-source");
  EXPECT_THAT(Refusal(), HasSubstr("odd links to the directory " + venv_ + "-source"));
  std::filesystem::remove(packages_ + "/odd");
  ASSERT_EQ(mkfifo((packages_ + "/odd").c_str(), 0600), 0);
  EXPECT_THAT(Refusal(), HasSubstr("odd is neither"));
}

TEST_F(PinsTest, AScriptRunsIsolatedAndLeavesItsEnvironmentAlone) {
  const std::string venv = root_ + "/real";
  const Program create{.argv = {PERCH_PYTHON, "-m", "venv", "--without-pip", venv}};
  ASSERT_EQ(RunProgram(create)->exit_code, 0);
  const std::string packages =
      absl::StrCat(venv, "/lib/", ListDirectory(venv + "/lib")->front(), "/site-packages");
  Put(packages + "/tool.py", "WORD = 'pinned'");
  Put(root_ + "/other/tool.py", "WORD = 'other'");
  Put(venv + "/bin/tool", "import sys, tool\nprint(tool.WORD, sys.argv[1], sys.pycache_prefix)");

  const std::string digest = DigestOfProgram(venv + "/bin/tool", cache_).value();
  const auto pinned = PinnedProgram::Load(venv + "/bin/tool", digest, cache_).value();
  EXPECT_EQ(OutputOf(pinned, {.argv = {"x"}, .environment = {{"PYTHONPATH", root_ + "/other"}}}),
            absl::StrCat("pinned x ", cache_, "/bytecode/", digest, "\n"));
  EXPECT_FALSE(PathExists(packages + "/__pycache__"));
  EXPECT_TRUE(pinned.CheckUnchanged().ok());
}

}  // namespace
}  // namespace perch
