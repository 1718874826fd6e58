from tests.claude.conftest import cleared_environment, project, server  # noqa: F401
