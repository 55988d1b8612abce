"""IREE's extensions of `linalg`."""

from congrue.engine.dialects._scans import define_scan

define_scan("iree_linalg_ext")
