#include <memory>

#include "absl/strings/numbers.h"
#include "client/cli/commands.h"
#include "client/cli/server_flags.h"
#include "client/cli/server_text.h"
#include "lib/base/json.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

struct Arguments {
  ClientOptions server;
  std::string run;
  std::string id;
  std::string expected_head;
  bool json = false;
};

absl::StatusOr<uint64_t> RecordId(const Arguments& arguments) {
  uint64_t id = 0;
  if (absl::SimpleAtoi(arguments.id, &id)) return id;
  return UsageError("give a record's number, as `optatlas audit list` shows it");
}

// A check that does not hold fails the command, so that scripts can act on it.
absl::Status Conclude(const Arguments& arguments, const google::protobuf::Message& result,
                      const std::string& text, bool holds) {
  Print(arguments.json ? ToJson(result) : text + "\n");
  return holds ? absl::OkStatus() : QuietFailure();
}

absl::Status List(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto listed, client.ListAuditRecords(arguments.run));
  Print(arguments.json ? ToJson(listed) : AuditListText(listed));
  return absl::OkStatus();
}

absl::Status Show(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t id, RecordId(arguments));
  ASSIGN_OR_RETURN(const v1::AuditRecord record, client.GetAuditRecord(id));
  Print(arguments.json ? ToJson(record) : AuditRecordText(record));
  return absl::OkStatus();
}

absl::Status Replay(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t id, RecordId(arguments));
  ASSIGN_OR_RETURN(const v1::Replay replay, client.ReplayAuditRecord(id));
  return Conclude(arguments, replay, ReplayText(id, replay),
                  replay.verdict() == v1::REPLAY_MATCHES);
}

absl::Status Verify(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const v1::Verification result, client.VerifyAudit(arguments.expected_head));
  return Conclude(arguments, result, VerificationText(result), result.intact());
}

}  // namespace

void AddAuditCommand(Command& root) {
  Command audit = root.Subcommand("audit", "Read, replay and verify the record of decisions");
  audit.OnRun([] { return UsageError("say list, show ID, replay ID or verify"); });
  auto arguments = std::make_shared<Arguments>();
  const auto add = [&](const char* name, const char* help,
                       absl::Status (*action)(const Client&, const Arguments&)) {
    Command command = audit.Subcommand(name, help);
    command.Flag("--json", arguments->json, "Print JSON");
    AddServerFlags(command, arguments->server);
    command.OnRun([arguments, action]() -> absl::Status {
      ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments->server));
      return action(client, *arguments);
    });
    return command;
  };
  add("list", "List the records, oldest first", List)
      .Text("--run", arguments->run, "Only this run's");
  add("show", "Print one record", Show).Text("ID", arguments->id, "The record's number");
  add("replay", "Recompute a record from the stored points", Replay)
      .Text("ID", arguments->id, "The record's number");
  add("verify", "Check that no record was edited or removed, and print the chain's head", Verify)
      .Text("--expect", arguments->expected_head,
            "A head noted earlier, which must be in the chain");
}

}  // namespace optatlas
