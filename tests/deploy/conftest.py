import pytest

pytest.register_assert_rewrite("programs")

from programs import Home  # noqa: E402


@pytest.fixture
def home(tmp_path):
    with Home(tmp_path / "home") as home:
        yield home
