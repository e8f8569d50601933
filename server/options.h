#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/home.h"

namespace optatlas {

// Of the runs' series in a scrape.
struct ExportOptions {
  // A run has at most 27 series.
  size_t max_runs = 500;
  // Where browsers reach the pages, with no slash at its end. By default, the HTTP address.
  std::string pages_url;
};

struct ServerOptions {
  Path data = HomeFolder() / "data";
  // Port 0 takes a free one. Any address but loopback needs TLS.
  std::string listen = kDefaultAddress;
  std::string http = kDefaultHttpAddress;
  // PEM files. By default, those that `optatlas-server certificate` wrote, where TLS is needed.
  Path certificate;
  Path key;
  std::string token;
  // More names under which the pages may be asked for.
  std::vector<std::string> allowed_hosts;
  ExportOptions exported;

  // The share of one core that background diagnosis may use.
  double diagnosis_cpu = 0.1;
  // A run is diagnosed again when it has grown by a tenth, or has grown at all after this long.
  absl::Duration refresh = absl::Seconds(60);
  // Longer than a checkpoint or an evaluation usually takes.
  absl::Duration stall_after = absl::Minutes(10);
  // How long a step waits for its slowest rank. Longer than a client takes to reconnect.
  absl::Duration rank_wait = absl::Seconds(10);
  // Runs that are not running are deleted this long after they were last seen.
  absl::Duration retention = absl::InfiniteDuration();
};

}  // namespace optatlas
