#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "server/metrics.h"
#include "server/store/run_log.h"

namespace optatlas {

// Runs background diagnoses within a CPU budget: urgent ones first, and the others in turn.
// Thread-safe.
class Scheduler {
 public:
  // Returns false if trying again would not help. The run is then left until it is urgent.
  using Diagnose = std::function<bool(RunKey)>;

  explicit Scheduler(Metrics& metrics) : metrics_(metrics) {}
  ~Scheduler() { Stop(); }

  // Starts enough workers to use `cores` of CPU, which may be a fraction. They call `diagnose`,
  // never twice at once for one run.
  void Start(double cores, const Diagnose& diagnose);
  void Stop();

  // A run waits once, however often it is asked for.
  void Ask(RunKey run, bool urgent);

 private:
  void Work(double share, const Diagnose& diagnose);
  // 0 if there is none that is not being diagnosed.
  RunKey TakeNext();

  Metrics& metrics_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<RunKey> urgent_;
  std::deque<RunKey> routine_;
  std::map<RunKey, bool> waiting_;  // Whether each is urgent.
  std::set<RunKey> running_;
  std::set<RunKey> failed_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace optatlas
