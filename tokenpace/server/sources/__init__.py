"""Where a reply comes from: an emulation, a trace or the local engine."""
