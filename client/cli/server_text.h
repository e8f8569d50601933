// What the server knows, for a terminal.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "optatlas/v1/service.pb.h"

namespace optatlas {

std::string RunsText(const v1::ListRunsResponse& listed, absl::Time now);

// One line, with its line feed.
std::string NoticeText(const v1::Notice& notice);

std::string AuditListText(const v1::ListAuditRecordsResponse& listed);
std::string AuditRecordText(const v1::AuditRecord& record);

// Each is one sentence, without its full stop.
std::string ReplayText(uint64_t id, const v1::Replay& replay);
std::string VerificationText(const v1::Verification& verification);

}  // namespace optatlas
