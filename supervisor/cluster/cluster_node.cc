#include "supervisor/cluster/cluster_node.h"

#include "base/on_loop.h"
#include "base/steady_time.h"
#include "supervisor/cluster/administration.h"
#include "supervisor/cluster/budget_shares.h"
#include "supervisor/cluster/claimer.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/front.h"
#include "supervisor/cluster/joining.h"
#include "supervisor/cluster/peer_server.h"
#include "supervisor/cluster/run_publisher.h"
#include "supervisor/cluster/shared_changes.h"
#include "supervisor/cluster/starter.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

// With one more try, less than a command waits for the daemon that it started.
constexpr absl::Duration kJoinPatience = absl::Seconds(15);
// Calls past these wait their turn.
constexpr size_t kMaxRoutingThreads = 512;
constexpr size_t kMaxHandlerThreads = 256;

absl::StatusOr<std::string> JoinPatiently(Services& services, EtcdClient& etcd,
                                          const std::string& self,
                                          const std::function<bool()>& should_stop) {
  const absl::Time end = SteadyNow() + kJoinPatience;
  while (true) {
    absl::StatusOr<std::string> id = Join(services, etcd, self);
    if (id.ok()) return id;
    if (!absl::IsUnavailable(id.status()) || SteadyNow() > end || should_stop()) {
      const char* hint = etcd.health().ok() ? ""
                                            : "; etcd must serve TLS at those addresses, and trust "
                                              "this node's certificate as a client's";
      return absl::Status(id.status().code(),
                          absl::StrCat("cannot join the cluster: ", id.status().message(), hint));
    }
    absl::SleepFor(absl::Milliseconds(200));
  }
}

class WholeNode final : public ClusterNode, private ClusterLink {
 public:
  WholeNode(Services& services, SessionManager& manager, std::unique_ptr<EtcdClient> etcd,
            std::unique_ptr<Roster> roster, std::unique_ptr<Archive> archive,
            std::string cluster_id)
      : etcd_(std::move(etcd)),
        roster_(std::move(roster)),
        archive_(std::move(archive)),
        mirror_(services, *etcd_, *roster_, std::move(cluster_id)),
        node_{services, manager, *etcd_, *roster_, mirror_, archive_.get()} {}

  absl::Status Load(bool is_new) {
    PERCH_RETURN_IF_ERROR(mirror_.Recall());
    // With its sessions to look after, a node that has joined starts without etcd too.
    if (!is_new) etcd_->ExpectOutage();
    const absl::Status loaded = mirror_.Load();
    if (roster_->Find(node_.self()).member.address().empty()) {
      return WithContext("cannot join the cluster",
                         loaded.ok() ? NoQuorum("it has no record of this node") : loaded);
    }
    if (!loaded.ok()) LogWarning("starting without etcd");
    PERCH_RETURN_IF_ERROR(presence_.Load());
    node_.services.cluster = this;
    return absl::OkStatus();
  }

  absl::StatusOr<GrpcServices> Serve(const GrpcServices& handlers) override {
    PERCH_ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> own, server_.Start(handlers));
    roster_->SetOwnChannel(std::move(own));
    return MakeFront(node_.services.front_gate, routing_threads_,
                     [this](const FrontCallPtr& call) { Route(routing_, call); });
  }

  void Start() override {
    if (archive_ != nullptr && !is_removed()) archive_->StartCopying();
    mirror_.Start([this] {
      inheritance_.Wake();
      budgets_.Wake();
      // What it expired or purged from now on would be the others' only copy.
      if (archive_ != nullptr && is_removed()) archive_->StopCopying();
      // Another node's spending may leave too little for a session that waits here.
      node_.services.loop.Post([this] {
        if (budgets_.is_awaited()) node_.manager.Dispatch();
      });
    });
    presence_.Start();
    loose_.Start();
    runs_.Start();
    budgets_.Start();
    inheritance_.Start();
  }

  void BeginStop() override {
    etcd_->Close();
    if (archive_ != nullptr) archive_->StopReading();
  }

  void Stop() override {
    BeginStop();
    presence_.Stop();
    server_.Stop();
    if (archive_ != nullptr) archive_->StopCopying();
    mirror_.Stop();
    inheritance_.Stop();
    budgets_.Stop();
    runs_.Stop();
    loose_.Stop();
    routing_threads_.Stop();
    handler_threads_.Stop();
    changing_thread_.Stop();
  }

 private:
  ElasticPool& waits() override { return handler_threads_; }

  absl::StatusOr<v1::StartSessionResponse> Start(const v1::StartSessionRequest& request,
                                                 Submission submission,
                                                 const Wishes& wishes) override {
    return claimer_.Start(request, std::move(submission), wishes);
  }

  absl::Status WithChatHere(const std::string& tenant, const std::string& chat,
                            const std::function<void()>& work) override {
    const absl::Status status =
        claimer_.WithChatHere({tenant, chat}, [&] { OnLoop(node_.services.loop, work); });
    return IsMoved(status) ? Unreachable("another node has just opened the chat; try again")
                           : status;
  }

  void Change(SharedChange change, ChangeDone done) override {
    changing_thread_.Post([this, change = std::move(change), done = std::move(done)] {
      done(ChangeInCluster(node_, change));
    });
  }

  absl::StatusOr<v1::Session> FindSession(const std::string& tenant,
                                          const std::string& id) override {
    const auto own = node_.services.journal.Find(tenant, id);
    if (own.ok() && own->session().id() == id) return own->session();
    v1::GetSessionRequest name;
    name.set_id(id);
    PERCH_ASSIGN_OR_RETURN(v1::Session session, locator_.Fetch(tenant, name, {kQuickCall}));
    if (session.state() != v1::SESSION_STATE_UNREACHABLE) return session;
    return Unreachable(absl::StrCat("node ", session.node(), " does not answer"));
  }

  std::optional<v1::Session> FindGuest(const std::string& tenant, const std::string& id) override {
    return locator_.FindGuest(tenant, id);
  }

  std::function<bool(const store::v1::CanaryRunRecord&)> OpenChats(
      const std::string& tenant) override {
    const std::string prefix = layout::Name(layout::kHomes, tenant, "");
    std::map<std::string, absl::Time> opened;
    const auto note = [&](const EtcdClient::Page& page) {
      for (const etcd::Entry& home : page)
        opened[home.key().substr(prefix.size())] =
            FromProto(ValueAs<cluster::v1::ChatHome>(home).time());
      return absl::OkStatus();
    };
    // A chat that counts as open only delays a verdict.
    if (!etcd_->Scan(prefix, false, note).ok()) return [](const auto&) { return true; };
    // A later home is that of another chat of that name.
    return [opened = std::move(opened)](const store::v1::CanaryRunRecord& run) {
      const auto home = opened.find(run.chat());
      return home != opened.end() && home->second <= FromProto(run.create_time());
    };
  }

  SharedBudget& budget() override { return budgets_; }
  void NoteQueue(const v1::QueueStatus& queue) override { presence_.NoteQueue(queue); }
  bool is_removed() const override { return roster_->is_self_removed(); }

  v1::ListNodesResponse ListNodes() override { return DescribeNodes(node_); }
  absl::StatusOr<v1::Node> Drain(const v1::DrainNodeRequest& request) override {
    return DrainNode(node_, request);
  }
  absl::StatusOr<v1::Node> Remove(const v1::RemoveNodeRequest& request) override {
    return RemoveNode(node_, inheritance_, request);
  }

  const std::unique_ptr<EtcdClient> etcd_;
  const std::unique_ptr<Roster> roster_;
  const std::unique_ptr<Archive> archive_;
  Mirror mirror_;
  const NodeContext node_;
  Presence presence_{node_};
  LooseClaims loose_{node_};
  Claimer claimer_{node_, presence_, loose_};
  Locator locator_{node_};
  Starter starter_{node_, locator_, presence_};
  Inheritance inheritance_{node_};
  RunPublisher runs_{node_};
  BudgetShares budgets_{node_};
  const Routing routing_{node_, locator_, presence_, starter_};
  // Apart, since a route waits for handlers.
  ElasticPool routing_threads_{kMaxRoutingThreads};
  ElasticPool handler_threads_{kMaxHandlerThreads};
  // And a handler that describes the nodes waits for these.
  ElasticPool peer_threads_{kMaxHandlerThreads};
  ElasticPool changing_thread_{1};
  PeerServer server_{node_, locator_, presence_, peer_threads_};
};

}  // namespace

absl::StatusOr<std::unique_ptr<ClusterNode>> ClusterNode::Open(
    Services& services, SessionManager& manager, const std::function<bool()>& should_stop) {
  const ClusterConfig& config = services.config().cluster;
  if (!config.is_on()) {
    if (!PathExists(services.home.node_file())) return nullptr;
    return absl::FailedPreconditionError(absl::StrCat(
        "this home is a node of a cluster, and alone it could launch a key that another node has: "
        "put [cluster] back into ",
        services.home.config_file, ", or leave for good by deleting ", services.home.node_file()));
  }
  PERCH_ASSIGN_OR_RETURN(Dialer to_peers, Dialer::Open(config.peer_tls));
  absl::StatusOr<Dialer> to_etcd =
      config.etcd_tls == config.peer_tls ? to_peers : Dialer::Open(config.etcd_tls);
  PERCH_RETURN_IF_ERROR(to_etcd.status());
  PERCH_ASSIGN_OR_RETURN(const std::string self, LoadOrMakeNodeId(services));
  auto etcd = std::make_unique<EtcdClient>(config, *std::move(to_etcd));
  PERCH_ASSIGN_OR_RETURN(std::optional<std::string> cluster_id, JoinedCluster(services));
  const bool is_new = !cluster_id;
  const bool archives = services.config().archive.is_on();
  // A restore stores results without a note to copy them.
  if (is_new || !archives) PERCH_RETURN_IF_ERROR(Archive::NoteAbsence(services));
  std::unique_ptr<Archive> archive;
  if (archives) {
    PERCH_ASSIGN_OR_RETURN(archive, Archive::Open(services));
  }
  if (is_new) {
    PERCH_ASSIGN_OR_RETURN(cluster_id, JoinPatiently(services, *etcd, self, should_stop));
  }
  auto node = std::make_unique<WholeNode>(services, manager, std::move(etcd),
                                          std::make_unique<Roster>(self, std::move(to_peers)),
                                          std::move(archive), *std::move(cluster_id));
  PERCH_RETURN_IF_ERROR(node->Load(is_new));
  return node;
}

}  // namespace perch
