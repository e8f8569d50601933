optatlas_library(readers . optatlas_trace)
