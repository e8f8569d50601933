optatlas_library(atlas . optatlas_trace optatlas_stats)
