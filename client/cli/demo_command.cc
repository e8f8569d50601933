#include <cstdio>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/server_flags.h"
#include "client/cli/server_text.h"
#include "client/cpp/run.h"
#include "common/crypto.h"
#include "common/program/server_process.h"
#include "lib/base/status.h"
#include "lib/report/report_text.h"
#include "workloads/parallel_trainer.h"
#include "workloads/worlds.h"

namespace optatlas {
namespace {

constexpr int kRanks = 2;
constexpr int kCalmSteps = 2000;
constexpr int kCheckpointEvery = 500;
constexpr int kStepsBetweenRaises = 150;
constexpr double kRaise = 4;
constexpr int kMostRaises = 6;

struct Arguments {
  ClientOptions server;
  double steps_per_second = 0;
};

class Demo {
 public:
  Demo(RunOptions options, double steps_per_second)
      : options_(std::move(options)),
        pause_(steps_per_second > 0 ? absl::Seconds(1 / steps_per_second) : absl::ZeroDuration()) {
    options_.settings.set_group("demo");
    options_.client.group = "demo";
  }

  absl::Status Play() {
    ASSIGN_OR_RETURN(const Client client, Client::Connect(options_.client));
    RETURN_IF_ERROR(client.ListRuns().status());
    for (const World& world : Worlds()) RETURN_IF_ERROR(Solve(world));
    ASSIGN_OR_RETURN(const std::string network, TrainNetwork());
    return ShowAudit(client, network);
  }

 private:
  static void Heading(absl::string_view text) {
    Print(absl::StrCat("\n== ", text, "\n\n"));
    std::fflush(stdout);
  }

  static absl::Status ShowReport(Run& run) {
    ASSIGN_OR_RETURN(const v1::Report report, run.Diagnose());
    Print(ReportText(report));
    return absl::OkStatus();
  }

  absl::Status Solve(const World& world) {
    Heading(absl::StrCat(world.name, ": ", world.description));
    RunOptions options = options_;
    options.name = world.name;
    options.settings.MergeFrom(world.settings);
    ASSIGN_OR_RETURN(const auto run, Run::Start(options));
    RunWorld(world, [&](const Point& point) {
      run->Log(point);
      absl::SleepFor(pause_);
    });
    RETURN_IF_ERROR(ShowReport(*run));
    return run->Finish();
  }

  // Returns the run's id.
  absl::StatusOr<std::string> TrainNetwork() {
    const Network network({}, /*seed=*/1);
    ParallelTrainer trainer(network, kRanks, /*seed=*/2);
    RunOptions options = options_;
    options.name = "network";
    options.id = RandomId();
    options.ranks = kRanks;
    options.settings.set_optimizer("sgd");
    options.settings.set_momentum(ParallelTrainer::kMomentum);
    options.settings.set_parameters(trainer.parameters());
    options.settings.set_planned_steps(int64_t{2} * kCalmSteps);
    std::vector<std::unique_ptr<Run>> ranks;
    for (options.rank = 0; options.rank < kRanks; ++options.rank) {
      ASSIGN_OR_RETURN(ranks.emplace_back(), Run::Start(options));
    }
    const auto train = [&](int steps) {
      for (int i = 0; i < steps; ++i) {
        const std::vector<Point> points = trainer.Step();
        for (int rank = 0; rank < kRanks; ++rank) ranks[rank]->Log(points[rank]);
        if (trainer.step() % kCheckpointEvery == 0) {
          ranks[0]->MarkCheckpoint(trainer.step(),
                                   absl::StrCat("checkpoints/step-", trainer.step()));
        }
        absl::SleepFor(pause_);
      }
      return ranks.back()->Flush();
    };

    Heading("network: a small classifier under SGD on two ranks, halfway through its plan");
    RETURN_IF_ERROR(train(kCalmSteps));
    RETURN_IF_ERROR(ShowReport(*ranks[0]));

    Heading("network: its learning rate is now raised until it blows up");
    const double calm_loss = trainer.TrainingLoss();
    for (int raises = 0; raises < kMostRaises && trainer.TrainingLoss() < 10 * calm_loss;
         ++raises) {
      trainer.lr *= kRaise;
      RETURN_IF_ERROR(train(kStepsBetweenRaises));
    }
    RETURN_IF_ERROR(train(kStepsBetweenRaises));
    RETURN_IF_ERROR(ShowReport(*ranks[0]));
    for (const auto& rank : ranks) RETURN_IF_ERROR(rank->Finish(v1::RUN_FAILED));
    return ranks[0]->id();
  }

  static absl::Status ShowAudit(const Client& client, const std::string& run) {
    Heading("The network's audit trail");
    ASSIGN_OR_RETURN(const auto listed, client.ListAuditRecords(run));
    Print(AuditListText(listed) + "\n");
    for (const v1::AuditRecord& record : listed.records()) {
      if (record.notice().kind() != v1::NOTICE_RECOMMENDATION_SERVED) continue;
      ASSIGN_OR_RETURN(const v1::Replay replay, client.ReplayAuditRecord(record.notice().id()));
      Print(absl::StrCat("Replaying ", ReplayText(record.notice().id(), replay), ".\n"));
    }
    ASSIGN_OR_RETURN(const v1::Verification verification, client.VerifyAudit());
    Print(absl::StrCat("Verifying: ", VerificationText(verification), ".\n"));

    Heading("All runs");
    v1::ListRunsRequest request;
    request.set_group("demo");
    ASSIGN_OR_RETURN(const auto runs, client.ListRuns(request));
    Print(RunsText(runs, absl::Now()));
    return absl::OkStatus();
  }

  RunOptions options_;
  absl::Duration pause_;
};

absl::Status Play(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const ScratchFolder home, ScratchFolder::Create());
  RunOptions options{.client = arguments.server, .home = home.path(), .blocking = true};
  std::optional<ServerProcess> server;
  if (options.client.server.empty()) {
    ASSIGN_OR_RETURN(server,
                     ServerProcess::Start(ProgramFolder() / "optatlas-server", home.path()));
    options.client = {.server = server->address, .token = server->token};
    Print(absl::StrCat("Five real runs stream to a temporary server at ", server->address, ".\n"));
  }
  RETURN_IF_ERROR(Demo(options, arguments.steps_per_second).Play());
  Print("\nNow try one of your own: optatlas diagnose FILE\n");
  return absl::OkStatus();
}

}  // namespace

void AddDemoCommand(Command& root) {
  Command command =
      root.Subcommand("demo", "Start a server, train five small runs, and diagnose them");
  auto arguments = std::make_shared<Arguments>();
  command.Text("--server", arguments->server.server, "Use this server instead of a temporary one");
  command.Real(
      "--pace", [&pace = arguments->steps_per_second](double x) { pace = x; },
      "Steps a second, to watch the runs live; by default as fast as they go");
  command.OnRun([arguments] { return Play(*arguments); });
}

}  // namespace optatlas
