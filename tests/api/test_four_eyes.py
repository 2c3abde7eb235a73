"""Under four eyes nothing goes live on one person's word."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.support.books import book
from tests.support.servers import Api, Server, new_id, refused, succeeded

TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture(scope="module")
def team(module_server):
    roles = {"author": "admin", "colleague": "admin", "analyst": "analyst", "approver": "approver"}
    return SimpleNamespace(**{n: module_server.api_for(n, role) for n, role in roles.items()})


@pytest.fixture
def model(team):
    model = team.author.fit()
    succeeded(team.author.put(f"/models/{model}/policy", json={"four_eyes": True}))
    return model


def propose(api, model, **fields):
    return api.do("/offset", **{"model_id": model, "delta": 0.1, "reason": "review"} | fields)


def statuses(team, model):
    return [v["status"] for v in team.author.read(f"/models/{model}/versions")["versions"]]


def test_a_change_waits_for_someone_else(team, model):
    assert propose(team.author, model)["status"] == "pending"
    pending = team.approver.read("/pending")["changes"]
    assert [(c["version"], c["proposer"]) for c in pending if c["model_id"] == model] == [
        (2, "author")
    ]

    refused(team.author.ask("/approve", model_id=model, version=2), 403)
    refused(team.analyst.ask("/approve", model_id=model, version=2), 403)
    refused(team.analyst.ask("/activate", model_id=model, version=2, reason="round the side"), 409)
    assert statuses(team, model) == ["live", "pending"]

    team.approver.do("/approve", model_id=model, version=2)
    assert team.author.do("/predict", model_id=model, scores=[0.1])["version"] == 2


@pytest.mark.parametrize("reason", [None, "  "])
def test_a_change_needs_a_reason(team, model, reason):
    problem = refused(team.author.ask("/offset", model_id=model, delta=0.1, reason=reason))

    assert problem["field"] == "reason"


def test_a_challenger_and_a_rollback_wait_too(team, model):
    team.analyst.do("/fit", model_id=model, method="beta", activate=False, **book())
    for version in (2, 1):
        asked = team.analyst.do("/activate", model_id=model, version=version, reason="review")
        assert asked["status"] == "pending"
        assert team.approver.do("/approve", model_id=model, version=version)["status"] == "live"


def test_ones_own_challenger_cannot_ride_on_a_colleagues_change(team, model):
    propose(team.author, model, delta=1.0, activate=False)
    propose(team.analyst, model, parent=2)

    refused(team.author.ask("/approve", model_id=model, version=3), 403)


def test_approval_covers_the_chain_below_and_leaves_the_one_above(team, model):
    for parent, delta in [(1, 0.1), (2, 0.2), (3, 0.3)]:
        propose(team.analyst, model, parent=parent, delta=delta)
    beside = team.analyst.ask("/offset", model_id=model, delta=0.4, reason="review")
    assert refused(beside, 409)["field"] == "parent"

    team.approver.do("/approve", model_id=model, version=3)

    assert statuses(team, model) == ["inactive", "inactive", "live", "pending"]


def test_a_rejected_change_takes_its_chain_with_it_and_stays_out(team, model):
    propose(team.analyst, model)
    propose(team.analyst, model, parent=2, delta=0.2)

    team.approver.do("/reject", model_id=model, version=2, reason="too early")

    assert statuses(team, model) == ["live", "rejected", "lapsed"]
    for version in (2, 3):
        again = team.analyst.ask("/activate", model_id=model, version=version, reason="again")
        assert refused(again, 409)["code"] == "rejected"


def test_a_rejected_rollback_can_be_asked_for_again(team, model):
    propose(team.analyst, model)
    team.approver.do("/approve", model_id=model, version=2)
    team.analyst.do("/activate", model_id=model, version=1, reason="back")

    assert team.approver.do("/reject", model_id=model, version=1)["status"] == "inactive"
    assert (
        team.analyst.do("/activate", model_id=model, version=1, reason="b")["status"] == "pending"
    )


def test_only_the_proposer_or_an_admin_withdraws(team, model):
    propose(team.author, model)

    refused(team.analyst.ask("/withdraw", model_id=model, version=2), 403)
    assert team.author.do("/withdraw", model_id=model, version=2)["status"] == "lapsed"
    refused(team.approver.ask("/approve", model_id=model, version=2), 409)


def test_a_date_is_no_way_round_and_an_approved_date_is_not_undone_alone(team, model):
    propose(team.author, model, effective_from=TOMORROW)
    then = {"model_id": model, "scores": [0.1], "as_of": TOMORROW}
    assert team.author.do("/predict", **then)["version"] == 1

    assert team.approver.do("/approve", model_id=model, version=2)["status"] == "scheduled"
    assert team.author.do("/predict", **then)["version"] == 2
    refused(team.author.ask("/activate", model_id=model, version=2, reason="sooner"), 409)
    refused(team.author.ask("/withdraw", model_id=model, version=2), 403)


def test_a_key_that_the_author_issued_is_no_second_person(team, model):
    url = str(team.author.base_url)
    child = Api(url, team.author.do("/keys", name=new_id(), role="admin")["key"])
    grandchild = Api(url, child.do("/keys", name=new_id(), role="approver")["key"])
    propose(team.author, model)

    for alias in (child, grandchild):
        refused(alias.ask("/approve", model_id=model, version=2), 403)


def test_switching_the_policy_off_needs_a_second_person(team, model):
    path, off = f"/models/{model}/policy", {"four_eyes": False, "reason": "pilot is over"}

    for _ in range(2):
        policy = succeeded(team.author.put(path, json=off)).json()
    assert (policy["four_eyes"], policy["pending"]["author"]) == (True, "author")
    refused(team.author.ask(f"{path}/approve"), 403)

    assert not team.approver.do(f"{path}/approve")["four_eyes"]
    assert propose(team.author, model)["status"] == "live"


def test_a_policy_field_that_is_left_out_stays_as_it_is(team, model):
    change = {"asset_correlation": 0.12, "reason": "study"}
    team.author.put(f"/models/{model}/policy", json=change)

    policy = succeeded(team.colleague.put(f"/models/{model}/policy", json=change)).json()

    assert (policy["four_eyes"], policy["asset_correlation"], policy["pending"]) == (
        True,
        0.12,
        None,
    )


def test_the_servers_policy_covers_even_a_first_fit(tmp_path, database_url):
    with Server(tmp_path, database_url) as server:
        author, approver = server.api_for("author", "admin"), server.api_for("second", "approver")
        succeeded(author.put("/server/policy", json={"four_eyes": True}))
        model = author.fit(reason="new")
        refused(author.ask("/predict", model_id=model, scores=[0.1]), 409)

        still_on = author.put("/server/policy", json={"four_eyes": False, "reason": "hurry"})
        assert still_on.json()["four_eyes"]
        assert approver.do("/server/policy/reject")["pending"] is None
        assert approver.do("/approve", model_id=model, version=1)["status"] == "live"
