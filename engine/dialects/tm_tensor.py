"""The ops of torch-mlir that `linalg` cannot express."""

from congrue.engine.dialects._scans import define_scan

define_scan("tm_tensor")
