#include "server/core.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/status.h"
#include "server/log.h"

namespace optatlas {

absl::StatusOr<std::unique_ptr<Core>> Core::Start(const ServerOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Store> store, Store::Open(options.data));
  return std::unique_ptr<Core>(new Core(options, std::move(store)));
}

Core::Core(ServerOptions options, std::unique_ptr<Store> store)
    : options_(std::move(options)),
      store_(std::move(store)),
      scheduler_(metrics_),
      recorder_(*store_, options_, metrics_,
                [this](RunKey run, bool urgent) { scheduler_.Ask(run, urgent); }),
      reporter_(*store_, recorder_) {
  scheduler_.Start(options_.diagnosis_cpu, [this](RunKey run) {
    const absl::Status status = Refresh(run);
    if (status.ok() || absl::IsNotFound(status) || absl::IsUnavailable(status)) return true;
    LogWarning(absl::StrCat("cannot diagnose run number ", run, ": ", status.message()));
    return false;
  });
}

void Core::Stop() {
  scheduler_.Stop();
  recorder_.Stop();
}

absl::Status Core::Refresh(RunKey run) {
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const Diagnosis diagnosis, reporter_.Diagnose(run));
  metrics_.Observe(Metrics::Timer::kBackgroundDiagnosis, absl::Now() - start);
  return recorder_.Do(
      [&](Ingest& ingest, absl::Time now) { return ingest.Conclude(diagnosis, now); });
}

}  // namespace optatlas
