"""The drill, and what must hold after it."""

import random
from contextlib import ExitStack

from numpy.testing import assert_allclose
from scipy.special import expit, logit

from tests.drill import faults
from tests.drill.traffic import SCORES, Traffic
from tests.support.postgres import new_database
from tests.support.servers import ServerProcess


def drill(folder, postgres, *, kills, seed):
    """Run on that Postgres, or on SQLite for None. Gives counts of what the callers saw."""
    url, chance = postgres and new_database(postgres.url), random.Random(seed)
    replicas = [ServerProcess(folder, url, heavy_workers=1, job_workers=1) for _ in range(2)]
    with ExitStack() as stack:
        for replica in replicas:  # at once, so that they race to migrate and to make the key
            stack.push(replica.launch())
        models = [replica.wait_until_ready().api.fit() for replica in replicas]
        with Traffic([replica.url for replica in replicas], models, seed) as traffic:
            for _ in range(kills // 2):
                faults.kill(replicas, traffic, chance)
            if postgres:
                faults.restart_postgres(postgres, replicas, traffic)
            else:
                faults.fill_disk(folder, replicas, traffic)
                faults.restart_sqlite(replicas, traffic)
            for _ in range(kills - kills // 2):
                faults.kill(replicas, traffic, chance)
            faults.go_on(traffic)
        api = replicas[0].wait_until_ready().api
        for model in models:
            check(api, model, traffic)
    verified = replicas[0].command("check")
    assert verified.returncode == 0, verified.stdout
    return traffic.counts


def check(api, model, traffic):
    events = list(_events(api, model))
    made = {event["reason"]: event["version"] for event in events}
    changes = {change.name: change for change in traffic.changes if change.model == model}
    assert [event["version"] for event in events] == list(range(1, len(events) + 1)), "A gap."
    assert len(made) == len(events), "A change was applied twice."
    assert made.keys() - {None} <= changes.keys(), "A change was made that nobody sent."
    for name, change in changes.items():
        allowed = {"made": name in made, "not made": name not in made, "at most once": True}
        assert allowed.get(change.outcome, made.get(name) == change.outcome), (
            change,
            made.get(name),
        )

    # Each version's probabilities, by hand: its last fit, and the shifts that were sent since.
    log_odds = {}
    for name, number in made.items():
        if name is None or changes[name].delta is None:
            fit = api.read(f"/models/{model}/versions/{number}")["calibrator"]["parameters"]
            log_odds[number] = fit["a"] * logit(SCORES) + fit["b"]
        else:
            log_odds[number] = log_odds[number - 1] + changes[name].delta
    served = [each[1:] for each in traffic.predictions if each[0] == model]
    assert served
    for number, probabilities in served:
        assert_allclose(probabilities, expit(log_odds[number]), rtol=1e-10)


def _events(api, model):
    after = 0
    while after is not None:
        page = api.read(f"/audit/{model}", after=after, limit=1000)
        yield from page["events"]
        after = page["next"]
