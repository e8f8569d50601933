// The whole analysis in process, with no server and no gRPC. Link optatlas::report.
#pragma once

#include "lib/report/report.h"
#include "lib/report/report_text.h"
#include "lib/report/run_state.h"
