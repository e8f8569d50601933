// Logs a run to a server, and queries it. Link optatlas::client.
#pragma once

#include "client/cpp/client.h"
#include "client/cpp/run.h"
#include "optatlas/analysis.h"
