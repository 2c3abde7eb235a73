from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.api.quarter.support import BOOK, PDS, cohort, plain_model, set_policy, with_defaults
from tests.support.servers import refused

YEAR = with_defaults(0, 6, 15)


def periods(api, model):
    return api.read(f"/monitor/{model}")["periods"]


def actions(api, model):
    return [event["action"] for event in api.read(f"/audit/{model}")["events"]]


def test_a_repeat_counts_once_even_after_an_offset(api):
    model = plain_model(api)
    first = api.ask("/outcomes", model_id=model, period="2024", **YEAR)
    api.do("/offset", model_id=model, delta=0.2)
    again = api.ask("/outcomes", model_id=model, period="2024", **YEAR)
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    assert api.read(f"/monitor/{model}")["e_value"] == pytest.approx(0.905511, abs=1e-6)


def test_the_same_outcomes_under_another_label_are_refused_in_any_form(sqlite_api):
    model = plain_model(sqlite_api)
    sqlite_api.do("/outcomes", model_id=model, period="2024", **YEAR)
    rows = {name: np.repeat(YEAR[name], YEAR["counts"])[::-1] for name in ("scores", "outcomes")}
    answer = sqlite_api.ask("/outcomes", model_id=model, period="2025", **rows)
    assert refused(answer, 409)["code"] == "duplicate_cohort"
    sqlite_api.do("/outcomes", model_id=model, period="2025", allow_identical=True, **rows)


def test_a_correction_supersedes_keeps_its_version_and_is_audited(api):
    model = plain_model(api)
    first = api.do("/outcomes", model_id=model, period="2024", **YEAR)
    api.do("/offset", model_id=model, delta=0.2)
    api.do(
        "/outcomes", model_id=model, period="2024", reason="Late filing", **with_defaults(1, 6, 15)
    )
    (period,) = periods(api, model)
    assert (period["defaults"], period["version"], period["supersedes"]) == (22, 1, first["seq"])
    assert actions(api, model) == ["fit", "outcomes", "offset", "outcomes"]
    assert (
        periods(api, model) != api.read(f"/monitor/{model}", as_of=first["recorded_at"])["periods"]
    )


def test_a_late_retry_does_not_undo_a_correction(sqlite_api):
    request = {"model_id": plain_model(sqlite_api), "period": "2024"}
    keyed = {"idempotency-key": request["model_id"]}
    sqlite_api.do("/outcomes", headers=keyed, **request, **YEAR)
    sqlite_api.do("/outcomes", **request, **with_defaults(1, 6, 15))
    assert sqlite_api.ask("/outcomes", headers=keyed, **request, **YEAR).status_code == 200
    assert periods(sqlite_api, request["model_id"])[0]["defaults"] == 22


def test_the_same_cohort_sent_at_once_by_several_is_recorded_once(api):
    model = plain_model(api)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda _: api.ask("/outcomes", model_id=model, period="2024", **YEAR), range(4)
        )
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 201]


def test_a_withdrawn_period_leaves_the_monitor_and_stays_in_the_trail(api):
    model = plain_model(api)
    api.do("/outcomes", model_id=model, period="2042", **YEAR)
    api.do("/outcomes/withdraw", model_id=model, period="2042", reason="A typo")
    refused(api.ask("/outcomes/withdraw", model_id=model, period="2042"), 404)
    api.do("/outcomes", model_id=model, period="2024", **YEAR)
    assert [period["period"] for period in periods(api, model)] == ["2024"]
    assert actions(api, model) == ["fit", "outcomes", "withdraw_outcomes", "outcomes"]


def test_a_cohort_is_judged_by_the_version_in_force_at_its_start(api):
    model = plain_model(api)
    start = api.do("/offset", model_id=model, delta=0.1)["created_at"]
    api.do("/offset", model_id=model, delta=0.2)
    cases = {
        (2, "in_force", False): {"start": start},
        (3, "named", True): {"start": start, "version": 3},
        (1, "named", False): {"version": 1},
        (3, "live", False): {"start": "2020-01-01"},
    }
    for index, (expected, fields) in enumerate(cases.items()):
        found = api.do(
            "/outcomes", model_id=model, period=index, **fields, **with_defaults(index, 6, 15)
        )
        assert (found["version"], found["version_basis"], found["what_if"]) == expected
    assert "No version was in force" in found["warnings"][0]


def test_a_version_that_waits_for_its_date_rates_no_cohort_and_serves_nobody(sqlite_api):
    model = plain_model(sqlite_api)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    sqlite_api.do("/offset", model_id=model, delta=0.5, effective_from=tomorrow)
    assert sqlite_api.do("/outcomes", model_id=model, period="2024", **YEAR)["version"] == 1
    assert sqlite_api.predict(model, PDS).tolist() == PDS


def test_an_immature_cohort_is_refused_whole(sqlite_api):
    model = plain_model(sqlite_api)
    set_policy(sqlite_api, model, horizon_months=12)
    young, old = (str(datetime.now(UTC).date() - timedelta(days=days)) for days in (360, 370))
    answer = sqlite_api.ask("/outcomes", model_id=model, period="young", start=young, **YEAR)
    assert refused(answer)["code"] == "immature_cohort"
    sqlite_api.do("/outcomes", model_id=model, period="old", start=old, **YEAR)
    assert len(periods(sqlite_api, model)) == 1


def test_quarterly_rates_stop_counting_once_the_pds_are_declared_yearly(sqlite_api):
    model = plain_model(sqlite_api)
    sqlite_api.do("/outcomes", model_id=model, period="2024Q1", horizon_months=3, **YEAR)
    set_policy(sqlite_api, model, horizon_months=12)
    assert not periods(sqlite_api, model)[0]["monitored"]
    answer = sqlite_api.ask("/long-run-average", model_id=model)
    assert refused(answer)["code"] == "horizon_mismatch"


def test_the_fitting_data_is_labelled_in_sample_and_new_outcomes_for_its_scores_are_not(sqlite_api):
    data = cohort(1)
    model = sqlite_api.fit(**data)
    half = {name: column[::2] for name, column in data.items()}
    sqlite_api.do("/outcomes", model_id=model, period="2023", **half)
    sqlite_api.do("/outcomes", model_id=model, period="2024", **cohort(1, shift=0.2))
    flags = [(period["in_sample"], period["monitored"]) for period in periods(sqlite_api, model)]
    assert flags == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("rows", "field", "row"),
    [
        ({"ids": ["a", "b", "a"]}, "ids", 3),
        ({"weights": [500, 300, 200]}, "weights", None),
        ({"scores": [0.01, 3.1, 0.02]}, "scores", 2),
        ({"scores": [100, 0.01, 3.1], "defaulted": [1, 0, 0]}, "scores", 3),
        ({"outcomes": None}, "outcomes", None),
        ({"periods": ["2023", "2023", "2025"]}, "period", None),
        ({"defaulted": [1, 1, 1]}, "defaulted", None),
        ({"start": "8000-01-01"}, "start", None),
        ({"start": "2024-13-45"}, "start", None),
    ],
)
def test_rows_that_are_no_cohort_are_refused_and_leave_no_trace(sqlite_api, rows, field, row):
    model = plain_model(sqlite_api)
    fields = {"scores": PDS, "outcomes": [0, 0, 1]} | rows
    problem = refused(sqlite_api.ask("/outcomes", model_id=model, period="2024", **fields))
    assert (problem["field"], problem.get("row")) == (field, row)
    assert actions(sqlite_api, model) == ["fit"]


def test_a_period_takes_its_own_performing_rows_from_a_longer_file(sqlite_api):
    found = sqlite_api.do(
        "/outcomes",
        model_id=plain_model(sqlite_api),
        period="2024",
        scores=[0.1, 0.1, 1, 0.1],
        outcomes=[0, 1, 1, 1],
        defaulted=[0, 0, 1, 0],
        ids=["a", "b", "c", "a"],
        periods=["2024", "2024", "2024", "2025"],
    )
    assert (found["obligors"], found["defaults"], found["excluded"]) == (2, 1, 1)


def test_an_unknown_model_is_not_made_by_its_outcomes(sqlite_api):
    refused(sqlite_api.ask("/outcomes", model_id="nobody", period="2024", **YEAR), 404)
    refused(sqlite_api.ask("/outcomes/withdraw", model_id="nobody", period="2024"), 404)
    refused(sqlite_api.ask("/masterscale", model_id="nobody", build={"grades": 2}, **BOOK), 404)
    refused(sqlite_api.get("/monitor/nobody"), 404)
