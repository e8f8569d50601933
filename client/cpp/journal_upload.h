#pragma once

#include "client/cpp/uploader.h"
#include "common/files.h"

namespace optatlas {

struct JournalUploadOptions {
  UploadOptions upload;
  // Wait for more until the journal closes or its trainer is gone.
  bool follow = false;
  // The journal is in a journal folder. Remove it once all of it is delivered, and also deliver
  // the journals that killed or offline trainers left there.
  bool tidy = false;
};

// A run whose trainer is gone without closing it is marked as failed.
absl::Status UploadJournal(const Client& client, const Path& path,
                           const JournalUploadOptions& options, const std::stop_token& stop = {});

}  // namespace optatlas
