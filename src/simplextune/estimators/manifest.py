"""Only for the pickles of release 0.1, which name this module. See `store.migrations`."""

from types import SimpleNamespace

Manifest = Readout = Validation = SimpleNamespace
