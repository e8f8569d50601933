#include "lib/trace/run_view.h"
