#include <cmath>
#include <cstdio>
#include <cstring>
#include <future>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/connection.h"
#include "common/files.h"
#include "common/sleep.h"
#include "grpcpp/create_channel.h"
#include "lib/base/status.h"
#include "lib/stats/summary.h"
#include "lib/trace/batch.h"
#include "tests/bench/bench.h"

namespace optatlas {
namespace {

constexpr v1::Column kColumns[] = {v1::COLUMN_LOSS, v1::COLUMN_LR, v1::COLUMN_GRAD_NORM,
                                   v1::COLUMN_UPDATE_NORM, v1::COLUMN_PARAM_NORM};

class Stream {
 public:
  Stream(const Connection& connection, const std::string& run, int64_t rank, int64_t ranks)
      : connection_(connection), context_(connection.NewContext()) {
    grpc::ChannelArguments own_socket = ChannelArguments();
    own_socket.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    stub_ = v1::Optatlas::NewStub(grpc::CreateCustomChannel(
        connection.address(), grpc::InsecureChannelCredentials(), own_socket));
    stream_ = stub_->Stream(context_.get());
    v1::StreamRequest request;
    v1::Open& open = *request.mutable_open();
    open.set_run_id(run);
    open.set_name(run);
    open.set_writer_id(absl::StrCat(rank));
    open.set_rank(static_cast<int>(rank));
    open.set_ranks(static_cast<int>(ranks));
    open.set_launch("bench");
    stream_->Write(request);
  }

  void Send(v1::Batch batch) {
    v1::StreamRequest request;
    request.set_offset(std::exchange(offset_, offset_ + batch.steps_size()));
    *request.mutable_batch() = std::move(batch);
    stream_->Write(request);
  }

  void ReadUntil(absl::FunctionRef<bool(const v1::StreamResponse&)> wanted) {
    for (v1::StreamResponse response; stream_->Read(&response) && !wanted(response);) continue;
  }

  void Close() {
    v1::StreamRequest request;
    request.set_offset(offset_);
    request.mutable_close()->set_status(v1::RUN_FINISHED);
    stream_->Write(request);
  }

  absl::Status Finish() {
    ReadUntil([](const v1::StreamResponse&) { return false; });
    return connection_.Explain(stream_->Finish());
  }

 private:
  const Connection& connection_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<v1::Optatlas::Stub> stub_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream_;
  uint64_t offset_ = 0;
};

double MillisecondsOf(absl::FunctionRef<void()> work) {
  const absl::Time start = absl::Now();
  work();
  return absl::ToDoubleMilliseconds(absl::Now() - start);
}

absl::Status Probe(const Client& client, const LoadOptions& options, const std::stop_token& stop) {
  std::vector<double> events, queries;
  absl::Status status;
  SleepFor(absl::Seconds(2), stop);
  for (int64_t i = 0; SleepFor(absl::Milliseconds(100), stop); ++i) {
    Stream stream(client.connection(), absl::StrCat(options.prefix, "-probe-", i), 0, 1);
    stream.ReadUntil([](const v1::StreamResponse& response) { return response.has_opened(); });
    BatchBuilder bad;
    bad.Add(Point(1, {{v1::COLUMN_LOSS, kNaN}}));
    events.push_back(MillisecondsOf([&] {
      stream.Send(bad.Take());
      stream.ReadUntil(
          [](const v1::StreamResponse& response) { return response.notice().has_event(); });
    }));
    stream.Close();
    status.Update(stream.Finish());

    v1::DiagnoseRequest request;
    request.set_run(absl::StrCat(options.prefix, "-", i % options.runs));
    queries.push_back(MillisecondsOf([&] { status.Update(client.Diagnose(request).status()); }));
  }
  std::printf("event_p99_ms %g\nquery_p99_ms %g\nprobes %zu\n", Quantile(events, 0.99),
              Quantile(queries, 0.99), events.size());
  return status;
}

}  // namespace

absl::Status GenerateLoad(const LoadOptions& options) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect());
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(options.values_file));
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));

  std::vector<Stream> streams;
  const int64_t count = options.runs * options.ranks;
  streams.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    streams.emplace_back(client.connection(), absl::StrCat(options.prefix, "-", i / options.ranks),
                         i % options.ranks, options.ranks);
  }
  for (Stream& stream : streams) {
    stream.ReadUntil([](const v1::StreamResponse& response) { return response.has_opened(); });
  }
  int64_t batch_size = options.batch;
  if (batch_size == 0) {
    streams.back().ReadUntil([&](const v1::StreamResponse& response) {
      batch_size =
          std::max<int64_t>(1, std::llround(options.rate) * response.ack().pace_ms() / 1000);
      return response.has_ack();
    });
  }
  // harness.py reads the server's clocks at each of these two lines.
  const auto announce = [](const char* name, double value) {
    std::printf("%s %g\n", name, value);
    std::fflush(stdout);
  };
  announce("batch", static_cast<double>(batch_size));
  std::stop_source stop_probe;
  std::future<absl::Status> probe;
  if (options.probe)
    probe = std::async(std::launch::async, Probe, client, options, stop_probe.get_token());

  const absl::Time start = absl::Now();
  for (int64_t first = 0; first < options.steps; first += batch_size) {
    for (int64_t i = 0; i < count; ++i) {
      if (options.rate > 0) {
        const double due =
            static_cast<double>(first * count + i * batch_size) / static_cast<double>(count);
        const absl::Duration early = start + absl::Seconds(due / options.rate) - absl::Now();
        if (early > absl::Milliseconds(1)) absl::SleepFor(early);
      }
      BatchBuilder batch;
      for (int64_t step = first; step < std::min(first + batch_size, options.steps); ++step) {
        Point point(step + 1);
        size_t at = (i * options.steps + step) * std::size(kColumns) % values.size();
        for (const v1::Column column : kColumns) point.Set(column, values[at++]);
        batch.Add(point);
      }
      streams[i].Send(batch.Take());
    }
  }
  stop_probe.request_stop();
  absl::Status status = probe.valid() ? probe.get() : absl::OkStatus();
  for (Stream& stream : streams) stream.Close();
  for (Stream& stream : streams) status.Update(stream.Finish());
  announce("seconds", absl::ToDoubleSeconds(absl::Now() - start));
  return status;
}

}  // namespace optatlas
