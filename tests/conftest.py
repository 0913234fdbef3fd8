import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if "TRANSCEND_SHARED" not in os.environ:
        pytest.skip("TRANSCEND_SHARED does not name a folder of real games")
    return Path(os.environ["TRANSCEND_SHARED"])
