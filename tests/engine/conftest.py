import pytest
from engine.books import Engine


@pytest.fixture
def engine(tmp_path, new_database):
    return Engine(tmp_path, **new_database())
