import sys
from contextlib import nullcontext

import pytest

from tests.conftest import DATABASES
from tests.drill.drill import drill
from tests.support.postgres import Postgres


@pytest.mark.skipif(sys.platform != "linux", reason="limits other processes, which needs Linux")
@pytest.mark.parametrize("database", DATABASES)
def test_a_short_drill_loses_and_repeats_nothing(request, tmp_path, database):
    server = nullcontext()
    if database == "postgres":
        server = Postgres(request.getfixturevalue("postgres_programs"))

    with server as postgres:
        counts = drill(tmp_path, postgres, kills=2, seed=1)

    assert counts["job done"]
    assert counts["change 503"]
