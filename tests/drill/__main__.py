"""Kill replicas, restart the database and fill the disk, under load; then check every answer."""

import argparse
import shutil
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tests.drill.drill import drill
from tests.support.postgres import Postgres, find_programs

DATABASES = ["sqlite", "postgres"]

parser = argparse.ArgumentParser(prog="python -m tests.drill", description=__doc__)
parser.add_argument("--database", choices=DATABASES, help="by default, both")
parser.add_argument("--kills", type=int, default=50, help="for each database")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
names = [arguments.database] if arguments.database else DATABASES
if "postgres" in names and not find_programs():
    parser.error("Postgres's initdb is not on PATH; install it, or give --database sqlite")

for name in names:
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="calibrant-drill-"))
    print(f"{name}: {arguments.kills} kills. Should it fail, the logs stay in {folder}", flush=True)
    server = Postgres(find_programs(), durable=True) if name == "postgres" else nullcontext()
    with server as postgres:
        counts = drill(folder, postgres, kills=arguments.kills, seed=arguments.seed)
    shutil.rmtree(folder)
    print(f"{name}: all held, in {time.monotonic() - started:.0f} s. The callers saw:")
    print("\n".join(f"{count:>9,} {what}" for what, count in sorted(counts.items())), flush=True)
