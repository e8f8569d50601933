// The .textproto files of this folder, compiled in. Each is a v1::Ledger in text format.
#pragma once

namespace optatlas {

extern const char kCoreLayer[];
// With the moves, some of which rest on its theorems.
extern const char kDeepLearningLayer[];

}  // namespace optatlas
