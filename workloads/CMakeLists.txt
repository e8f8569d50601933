optatlas_library(workloads . optatlas_trace optatlas_stats)
