#include "artifacts/projection/ranker/vocabulary.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"

namespace perch::ranker {
namespace {

struct WordClass {
  Trait trait;
  absl::string_view words;
};

// A word is in one class. Outside ASCII, it is one or two characters of three bytes each.
constexpr WordClass kWordClasses[] = {
    {kErrorWord, "error errors errored 错误 錯誤 出错 报错 エラ 오류 에러"},
    {kErrWord, "err"},
    {kFailWord, "fail failed failure failures failing fails 失败 失敗 실패"},
    {kFatalWord,
     "fatal panic panicked abort aborted aborting segmentation segfault sigsegv sigabrt sigkill "
     "killed crash crashed critical severe deadlock 致命 崩溃 严重"},
    {kExceptionWord,
     "exception traceback caused thrown throw raised uncaught unhandled 异常 異常 "
     "例外 예외"},
    {kCrossSign, "✗ ✘ ✕ ✖ ❌ ● ⨯"},
    {kInabilityWord,
     "cannot unable couldn could can denied refused rejected forbidden unavailable unreachable "
     "unauthorized 无法 無法 不能 拒绝 拒否"},
    {kDefectWord,
     "undefined unknown invalid missing unexpected unresolved unrecognized unsupported illegal "
     "incorrect incompatible mismatch conflict conflicts undeclared wrong bad broken corrupt "
     "corrupted duplicate unused violation offenses problem problems syntax overflow leak 无效 "
     "缺少 不正"},
    {kTimeoutWord, "timeout timed exceeded exceeds stalled terminated exhausted 超时 超過"},
    {kNegationWord, "not no doesn didn isn wasn never nothing without"},
    {kExpectationWord, "expected expecting expect expects actual got received want wanted but"},
    {kAssertWord, "assert assertion asserts should must equal equals match"},
    {kFoundWord, "found find such exist exists locate resolve defined"},
    {kWarningWord, "warning warnings warn deprecated deprecation ⚠ 警告 경고"},
    {kSuccessWord, "ok pass passed passing passes success successful succeeded ✓ ✔ 成功 通过"},
    {kSkipWord, "skip skipped skipping ignored ignoring pending disabled optional"},
    {kTestWord, "test tests spec specs suite suites case examples testing"},
    {kExitWord, "exit exited exiting status code returned signal"},
    {kProgressWord,
     "downloading downloaded download fetching compiling building checking running loading "
     "generating creating copying cloning starting processing resolving receiving entering "
     "leaving"},
    {kInstallWord,
     "installing installed install unpacking preparing selecting setting collecting using "
     "updating added"},
    {kChatterWord, "info debug trace notice note verbose"},
    {kAdviceWord,
     "please try see help hint rerun probably likely information details above report log logs"},
    {kSummaryWord, "total summary result results ran finished completed done executed coverage"},
    {kTimeWord, "ms seconds secs sec time elapsed duration took"},
    {kFrameWord, "at from stack backtrace"},
    {kLineWord, "line lines column file"},
    {kDiffWord, "diff differ differs difference changed modified"},
    {kLibraryWord, "lib usr vendor internal modules packages gems reflect runtime"},
    {kBuildWord, "make build target recipe task command script"},
    {kWebWord, "http https www"},
    {kProseWord, "the is are was be has have this you"},
    {kCleanupWord, "cache cleanup cleaning uploading upload removing export"},
};

}  // namespace

const Vocabulary& Vocabulary::Get() {
  static const auto* const vocabulary = new Vocabulary;
  return *vocabulary;
}

// The first word stands for none.
Vocabulary::Vocabulary() : words_(1) {
  for (const auto& [trait, words] : kWordClasses) {
    for (const absl::string_view word : absl::StrSplit(words, ' ')) {
      uint64_t key = 0;
      std::memcpy(&key, word.data(), std::min(word.size(), sizeof key));
      if (std::ranges::find(words_, key, &Word::key) == words_.end()) {
        words_.push_back({key, AnyOf(trait)});
      }
    }
  }
  // With a slot for each word, Find needs no branch. It takes some dozens of tries.
  while (!FillSlots()) multiplier_ *= 0x2545f4914f6cdd1d;
}

bool Vocabulary::FillSlots() {
  slots_.fill(0);
  for (size_t i = 1; i < words_.size(); ++i) {
    if (std::exchange(slots_[Slot(words_[i].key)], i) != 0) return false;
  }
  return true;
}

}  // namespace perch::ranker
