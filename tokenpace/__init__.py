"""Feel a language model's latency. The names in `__all__` are the public API; nothing else is."""

from emulator.compare import compare
from emulator.emulation import emulate
from emulator.errors import InputError, TokenpaceError
from emulator.profiles.fit import fit
from emulator.profiles.presets import load_profile
from emulator.profiles.profile import Profile, save_profile
from emulator.runs import Event, Run
from emulator.trace import load_trace, save_trace

__all__ = [
    "Event",
    "InputError",
    "Profile",
    "Run",
    "TokenpaceError",
    "compare",
    "emulate",
    "fit",
    "load_profile",
    "load_trace",
    "save_profile",
    "save_trace",
]
