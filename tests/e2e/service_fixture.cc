#include "tests/e2e/service_fixture.h"

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace optatlas {

void ServiceTest::StartServer(std::vector<std::string> flags) {
  if (!server_.address.empty()) {
    flags.insert(flags.end(),
                 {"--listen", std::string(absl::StripPrefix(server_.address, "tls://"))});
  }
  // Another test's connection may have the port for a moment.
  absl::StatusOr<ServerProcess> started;
  Eventually(
      [&] {
        return (started = ServerProcess::Start(Program("optatlas-server"), home_.path(), flags))
            .ok();
      },
      absl::Seconds(10));
  server_ = Must(std::move(started));
}

int ServiceTest::StopServer(int signal) {
  server_.process->Signal(signal);
  return server_.process->Wait();
}

std::unique_ptr<Process> ServiceTest::Spawn(std::vector<std::string> arguments,
                                            const std::string& output, const Path& input) {
  arguments[0] = Program(arguments[0].c_str());
  Process::Options options{environment_, input, In(output), In(output + ".errors")};
  options.environment.insert(
      options.environment.end(),
      {"OPTATLAS_DIR=" + home_.path().string(), "OPTATLAS_SERVER=" + server_.address,
       "OPTATLAS_TOKEN=", "OPTATLAS_GROUP=", "OPTATLAS_CA="});
  Must(WriteFile(options.output, ""));
  Must(WriteFile(options.errors, ""));
  return Must(Process::Start(arguments, options));
}

Finished ServiceTest::Execute(const std::vector<std::string>& arguments, const Path& input) {
  const int code = Spawn(arguments, "last", input)->Wait();
  return {code, Must(ReadFile(In("last"))), Must(ReadFile(In("last.errors")))};
}

std::string ServiceTest::Optatlas(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "optatlas");
  const Finished finished = Execute(arguments);
  EXPECT_EQ(finished.code, 0) << finished.errors;
  return finished.output;
}

Client ServiceTest::Connect() const { return Must(Client::Connect(Options("").client)); }

RunOptions ServiceTest::Options(const std::string& name) const {
  return {.name = name,
          .client = {server_.address, server_.token},
          .home = home_.path(),
          .blocking = true};
}

std::vector<Point> ServiceTest::Trace(const std::string& run) const {
  v1::ReadTraceRequest request;
  request.set_run(run);
  std::vector<Point> points;
  const absl::Status status =
      Connect().ReadTrace(request, [&](const Point& p) { points.push_back(p); });
  if (!absl::IsNotFound(status) && !absl::IsUnavailable(status)) Must(status);
  return points;
}

std::vector<v1::Notice> ServiceTest::Audited(const std::string& run, v1::NoticeKind kind) const {
  std::vector<v1::Notice> notices;
  const auto listed = Must(Connect().ListAuditRecords(run));
  for (const v1::AuditRecord& record : listed.records()) {
    if (record.notice().kind() == kind) notices.push_back(record.notice());
  }
  return notices;
}

std::vector<Path> ServiceTest::Journals() const {
  std::vector<Path> journals;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(In("journals"))) {
    if (entry.path().extension() == ".journal") journals.push_back(entry.path());
  }
  return journals;
}

std::string ServiceTest::WriteCsv(const std::string& name, const std::vector<Point>& points) const {
  constexpr v1::Column kColumns[] = {v1::COLUMN_LOSS, v1::COLUMN_LR, v1::COLUMN_GRAD_NORM,
                                     v1::COLUMN_EVAL_LOSS, v1::COLUMN_WALL_TIME};
  std::string text = "step";
  for (const v1::Column column : kColumns) text += "," + ColumnName(column);
  for (const Point& point : points) {
    absl::StrAppendFormat(&text, "\n%d", point.step);
    for (const v1::Column column : kColumns) {
      text += point.Has(column) ? absl::StrFormat(",%.17g", point.Get(column)) : ",";
    }
  }
  Must(MakeFolder(In(name).parent_path()));
  Must(WriteFile(In(name), text + "\n"));
  return In(name);
}

}  // namespace optatlas
