from adapters.conftest import seeded  # noqa: F401
