"""Figures that are computed from runs: errors, percentiles, throughput and draft acceptance."""
