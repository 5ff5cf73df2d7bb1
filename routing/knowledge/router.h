#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "routing/knowledge/call_log.h"
#include "routing/knowledge/catalogue.h"
#include "routing/knowledge/source.h"
#include "routing/knowledge/tool_server.h"

namespace perch {

// All that a source offers, page by page.
absl::StatusOr<std::vector<OfferedTool>> FetchTools(SourceClient& client, absl::Duration timeout);

// Takes one session's tool calls to its Memory and Context sources, and to no other.
class KnowledgeRouter final : public ToolServer {
 public:
  // `plan` must outlive this. Results are kept in `log_file` before they are returned.
  KnowledgeRouter(const gateway::v1::Plan& plan, std::string log_file);

  // Asks every source for its tools, and returns the faults of those that are down, by name. Call
  // it first.
  std::map<std::string, v1::SourceFault> Connect();
  void Close();

  std::string ListTools() const override { return catalogue_->listing; }
  std::string CallTool(const std::string& name, JsonSpan arguments,
                       const std::atomic<bool>& cancelled) override;

 private:
  struct Member {
    // Notes how it has just done.
    void Judge(const absl::Status& fault) const;

    const gateway::v1::Source* plan;
    // Null if the daemon has found it unusable.
    std::unique_ptr<SourceClient> client;
    // Until then, by the steady clock in microseconds, reads try it after the others.
    std::unique_ptr<std::atomic<int64_t>> shunned_until = std::make_unique<std::atomic<int64_t>>(0);
  };
  // A source alone, or the selected ones of a group in the order of their priorities.
  struct Unit {
    // Only if each member's list says so.
    bool IsRead(const std::string& tool) const;
    std::vector<const Member*> InOrderOfReads() const;

    std::string name;
    std::vector<Member> members;
  };
  struct Call {
    const std::string& tool;
    const std::string& parameters;
    const std::atomic<bool>& cancelled;
  };
  // Of the member that was asked last. The fault tells of all that were.
  struct Outcome {
    const v1::KnowledgeSource* source = nullptr;
    SourceAnswer answer;
  };

  Outcome Ask(const Member& member, const Call& call, bool is_write);
  Outcome Read(const Unit& unit, const Call& call);
  std::string Write(const Unit& unit, const Call& call);
  std::string ReadFromAll(const std::vector<size_t>& units, const Call& call);

  std::vector<Unit> units_;
  std::optional<Catalogue> catalogue_;
  CallLog log_;
  std::atomic<uint64_t> last_call_ = 0;
};

}  // namespace perch
