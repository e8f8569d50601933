#include "server/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

namespace optatlas {
namespace {

using Clock = std::chrono::steady_clock;

// CPU that a worker may save up while idle, so that a burst of events is answered at once.
constexpr auto kSavedCpu = std::chrono::duration<double>(1);

std::chrono::duration<double> ThreadCpu() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void Scheduler::Start(double cores, const Diagnose& diagnose) {
  const int count = static_cast<int>(std::ceil(cores));
  for (int i = 0; i < count; ++i) {
    workers_.emplace_back([this, share = cores / count, diagnose] { Work(share, diagnose); });
  }
}

void Scheduler::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : std::exchange(workers_, {})) worker.join();
}

void Scheduler::Ask(RunKey run, bool urgent) {
  const std::lock_guard lock(mutex_);
  // Growth during a diagnosis is measured again when that is concluded.
  if (!urgent && (running_.contains(run) || failed_.contains(run))) return;
  failed_.erase(run);
  const auto [place, added] = waiting_.try_emplace(run, urgent);
  if (!added) {
    if (!urgent || std::exchange(place->second, true)) return;
    std::erase(routine_, run);
  }
  (urgent ? urgent_ : routine_).push_back(run);
  metrics_.Set(Metrics::Gauge::kDiagnosisQueue, static_cast<double>(waiting_.size()));
  changed_.notify_all();
}

RunKey Scheduler::TakeNext() {
  for (std::deque<RunKey>* queue : {&urgent_, &routine_}) {
    const auto next = std::find_if(queue->begin(), queue->end(),
                                   [&](RunKey run) { return !running_.contains(run); });
    if (next == queue->end()) continue;
    const RunKey run = *next;
    queue->erase(next);
    waiting_.erase(run);
    running_.insert(run);
    metrics_.Set(Metrics::Gauge::kDiagnosisQueue, static_cast<double>(waiting_.size()));
    return run;
  }
  return 0;
}

void Scheduler::Work(double share, const Diagnose& diagnose) {
  const auto to_earn = [&](std::chrono::duration<double> cpu) {
    return std::chrono::duration_cast<Clock::duration>(cpu / share);
  };
  // The time by which all the CPU used so far will have been earned.
  Clock::time_point paid_at = Clock::now() - to_earn(kSavedCpu);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_until(lock, paid_at, [&] { return stopping_; });
    RunKey run = 0;
    changed_.wait(lock, [&] { return stopping_ || (run = TakeNext()) != 0; });
    if (run == 0) return;
    lock.unlock();
    const auto cpu_before = ThreadCpu();
    const bool worked = diagnose(run);
    paid_at =
        std::max(paid_at, Clock::now() - to_earn(kSavedCpu)) + to_earn(ThreadCpu() - cpu_before);
    lock.lock();
    running_.erase(run);
    if (!worked) failed_.insert(run);
  }
}

}  // namespace optatlas
