#include "base/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "base/process_table.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

Program Shell(const std::string& command) { return {{"/bin/sh", "-c", command}, {{"A", "b"}}}; }

TEST(RunProgramTest, PassesInputAndEnvironmentAndKeepsTheStreamsApart) {
  const Finished finished = RunProgram(Shell("cat; echo $A >&2; exit 3"), {.input = "in"}).value();
  EXPECT_EQ(finished.exit_code, 3);
  EXPECT_EQ(finished.output, "in");
  EXPECT_EQ(finished.errors, "b\n");
}

TEST(RunProgramTest, LeaksNoDescriptor) {
  const UniqueFd inheritable(fcntl(STDERR_FILENO, F_DUPFD, 100));
  const std::string path = "/proc/self/fd/" + std::to_string(inheritable.get());
  EXPECT_EQ(RunProgram(Shell("test -e " + path)).value().exit_code, 1);
}

TEST(RunProgramTest, EndsAProgramThatOutlivesItsTimeout) {
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      RunProgram(Shell("sleep 600"), {.timeout = absl::Milliseconds(1)}).status()));
}

TEST(FindProgramTest, SkipsWhatIsNotAnExecutableFile) {
  const TemporaryDirectory directory;
  ASSERT_TRUE(WriteFile(directory / "sh", "").ok());
  EXPECT_EQ(FindProgram("sh", directory.path() + ":/bin", "/").value(), "/bin/sh");
  EXPECT_EQ(FindProgram("./sh", "", directory.path()).status().message(),
            "./sh is not an executable file");
}

TEST(SignalProcessTest, SparesAnotherProcessWithTheSamePid) {
  const pid_t pid = Spawn({{"/bin/sleep", "600"}}, {-1, -1, -1}).value();
  const ProcessInfo process = ReadProcess(pid).value();
  ProcessInfo earlier = process;
  --earlier.start_ticks;

  EXPECT_FALSE(SignalProcess(earlier, SIGTERM));
  EXPECT_TRUE(SignalProcess(process, SIGKILL));
  int wait_status = 0;
  ASSERT_EQ(waitpid(pid, &wait_status, 0), pid);
  EXPECT_EQ(WTERMSIG(wait_status), SIGKILL);
}

}  // namespace
}  // namespace perch
