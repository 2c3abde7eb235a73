"""The forms that change a model."""

import re
from itertools import product

import pytest

from tests.console.visitor import Visitor, hidden_fields, refused_field, text_of
from tests.support.books import book
from tests.support.servers import Server, new_id, succeeded


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("work")) as server:
        yield server.api


@pytest.fixture
def visitor(api):
    return Visitor(api.base_url)


def previewed(visitor, model, **fields):
    terms = {"step": "preview", "sample": "calibration", "way": "delta", "delta": "0,2"} | fields
    return visitor.submit(f"/console/models/{model}/offset", **terms)


def submitted(visitor, model, preview, **fields):
    terms = {"step": "submit", "reason": "Review"} | fields
    return visitor.submit(f"/console/models/{model}/offset", preview, **terms)


def uploaded(visitor, content, purpose="fit", **fields):
    columns = {"score": "score", "outcome": "outcome", "purpose": purpose} | fields
    return visitor.work("/console/upload", file=("book.csv", content.encode()), **columns)


def as_csv(data):
    rows = (",".join(map(str, row)) for row in zip(*data.values(), strict=True))
    return "\n".join([",".join(name.removesuffix("s") for name in data), *rows])


def dataset_in(response):
    return re.search(r"dataset=(\w+)", response.text)[1]


def test_a_preview_stores_nothing_and_submitting_it_twice_shifts_once(api, visitor):
    model = api.fit()
    preview = previewed(visitor, model)
    assert api.read(f"/models/{model}")["versions"] == 1
    for _ in range(2):
        assert "Version 2 is live" in text_of(submitted(visitor, model, preview))
    stands = api.read(f"/models/{model}")
    assert (stands["versions"], stands["live"]["total_delta"]) == (2, 0.2)


def test_an_offset_previewed_before_another_change_is_previewed_again(api, visitor):
    model = api.fit()
    preview = previewed(visitor, model)
    api.do("/offset", model_id=model, delta=-0.5)
    again = submitted(visitor, model, preview)
    assert again.status_code == 409
    assert "Impact against version 2" in text_of(again)
    assert ">Review</textarea>" in again.text
    assert api.read(f"/models/{model}")["versions"] == 2
    assert "Version 3 is live" in text_of(submitted(visitor, model, again))


def test_so_is_one_whose_target_has_moved_with_a_new_cohort(api, visitor):
    model = api.fit()
    api.do("/outcomes", model_id=model, period="2024", **book(seed=1))
    preview = previewed(visitor, model, way="history")
    api.do("/outcomes", model_id=model, period="2025", **book(seed=2))
    assert submitted(visitor, model, preview).status_code == 409
    assert api.read(f"/models/{model}")["versions"] == 1


def test_a_fraction_typed_for_a_percentage_is_caught_beside_its_field(api, visitor):
    response = previewed(visitor, api.fit(), way="target_mean", target_mean="0.08")
    assert (response.status_code, refused_field(response)) == (422, "target_mean")
    assert 'value="0.08"' in response.text
    assert "Allow a large move" in response.text


def test_a_change_needs_a_reason_and_cannot_be_backdated(api, visitor):
    model = api.fit()
    preview = previewed(visitor, model)
    assert refused_field(submitted(visitor, model, preview, reason=" ")) == "reason"
    past = submitted(visitor, model, preview, effective_from="2020-01-01")
    assert refused_field(past) == "effective_from"
    future = submitted(visitor, model, preview, effective_from="2999-01-01")
    assert "It goes live on 1 Jan 2999, 00:00 UTC" in text_of(future)
    withdrawn = visitor.submit(future.url.path, future, action="withdraw", reason="Too early")
    assert "will not go live" in text_of(withdrawn)


def test_the_monitors_advice_is_offered_and_applied_as_shown(api, visitor):
    model = api.fit(method="identity", scores=[0.05])
    cohort = {"scores": [0.05, 0.05], "outcomes": [0, 1], "counts": [9000, 1000]}
    api.do("/outcomes", model_id=model, period="2025", **cohort)
    path = f"/console/models/{model}/offset"
    form = visitor.get(path)
    assert "As the monitor advises: +0.747" in text_of(form)  # ln((1/9) / (1/19))
    preview = visitor.submit(path, form, step="preview", way="advice", sample="calibration")
    submitted(visitor, model, preview)
    assert api.predict(model, [0.05]) == pytest.approx(0.1, abs=1e-4)


def test_a_rollback_from_a_stale_page_is_refused(api, visitor):
    model = api.fit()
    api.do("/offset", model_id=model, delta=0.1)
    path = f"/console/models/{model}/versions/1"
    page = visitor.get(path)
    assert "Roll back to version 1" in page.text
    api.do("/offset", model_id=model, delta=0.3)
    assert visitor.submit(path, page, action="activate", reason="Back").status_code == 409
    assert api.read(f"/models/{model}")["live_version"] == 3


def test_a_second_person_rejects_a_change_and_approves_a_policy(tmp_path):
    with Server(tmp_path) as server:
        model, api = server.api.fit(), server.api
        succeeded(api.put(f"/models/{model}/policy", json={"four_eyes": True}))
        api.do("/offset", model_id=model, delta=0.1, reason="Up")
        succeeded(api.put(f"/models/{model}/policy", json={"four_eyes": False, "reason": "Off"}))
        home = f"/console/models/{model}"
        assert 'value="approve"' not in Visitor(server.url).get(f"{home}/versions/2").text
        approver = Visitor(server.url, server.new_key("an-approver", "approver"))
        rejected = approver.submit(f"{home}/versions/2", action="reject", reason="No case")
        assert "Version 2 is rejected" in text_of(rejected)
        page = approver.get(f"{home}/policy")
        history = approver.submit(f"{home}/policy", page, action="approve", reason="Agreed")
        assert "Policy approved Four eyes: off" in text_of(history)


def test_a_waiting_change_of_the_servers_policy_shows_among_the_approvals(tmp_path):
    with Server(tmp_path) as server:
        for wanted in (True, False):
            succeeded(server.api.put("/server/policy", json={"four_eyes": wanted, "reason": "<b>"}))

        shown = text_of(Visitor(server.url).get("/console/approvals"))

    assert "local proposes to switch four eyes off for the whole server: <b>" in shown


def test_whole_number_weights_are_asked_about_before_they_are_stored(visitor):
    content = "score,outcome,weight\n0.1,0,90\n0.1,1,10\n"
    asked = uploaded(visitor, content, weight="weight")
    assert refused_field(asked) == "weight"
    assert "Observations 100" in text_of(uploaded(visitor, content, count="weight"))
    kept = uploaded(visitor, content, weight="weight", asked_about_weight="true")
    assert "Observations 2 " in text_of(kept)


def test_a_bad_cell_is_named_and_can_be_left_out(visitor):
    content = "score,outcome\n0.1,0\nn/a,1\n0.3,1\n"
    assert "row 3" in text_of(uploaded(visitor, content)).lower()
    assert "Left out 1 row" in text_of(uploaded(visitor, content, skip_invalid="true"))


def test_a_new_model_never_replaces_one_of_the_same_name(api, visitor):
    dataset = dataset_in(uploaded(visitor, as_csv(book(seed=3))))
    terms = {"dataset": dataset, "score_type": "probability", "higher_is": "riskier"}
    terms |= {"step": "preview", "method": "platt"}
    for name in (api.fit(), "no spaces"):
        assert refused_field(visitor.work("/console/fit", model_id=name, **terms)) == "model_id"
    preview = visitor.work("/console/fit", model_id=(name := new_id()), **terms)
    api.fit(model_id=name)
    late = visitor.work("/console/fit", preview, step="submit", reason="First")
    assert refused_field(late) == "model_id"
    assert api.read(f"/models/{name}")["versions"] == 1


def test_a_refit_asks_what_to_do_with_the_offset(api, visitor):
    model = api.fit()
    api.do("/offset", model_id=model, target_mean=0.1)
    form = visitor.get(
        "/console/fit",
        params={"model": model, "dataset": dataset_in(uploaded(visitor, as_csv(book(seed=4))))},
    )
    terms = {"step": "preview", "score_type": "probability", "higher_is": "riskier"}
    assert refused_field(visitor.work("/console/fit", form, instead="beta", **terms)) == "anchor"
    preview = visitor.work("/console/fit", form, instead="beta", anchor="keep", **terms)
    done = visitor.work("/console/fit", preview, step="submit", reason="New data")
    assert done.headers["hx-redirect"].startswith(f"/console/models/{model}/versions/3")
    live = api.read(f"/models/{model}")["live"]
    assert (live["method"], live["mean"]) == ("beta", pytest.approx(0.1))


def test_an_uploaded_cohort_reaches_the_monitor(api, visitor):
    model, data = api.fit(), book(seed=5)
    dataset = dataset_in(uploaded(visitor, as_csv(data), "outcomes", model=model))
    path = f"/console/models/{model}/outcomes"
    page = visitor.submit(path, visitor.get(path, params={"dataset": dataset}), period="2025Q1")
    assert f"2025Q1 1 2,000 {data['outcomes'].sum()} " in text_of(page)


def test_a_fit_that_is_cancelled_stores_nothing(tmp_path):
    with Server(tmp_path, job_workers=0) as server:  # so the job stays in the queue
        visitor = Visitor(server.url)
        headers = {"hx-request": "true", "x-csrf-token": visitor.token}
        dataset = dataset_in(uploaded(visitor, as_csv(book())))
        fields = {"dataset": dataset, "model_id": "new", "step": "submit", "reason": "First"}
        waiting = visitor.post("/console/fit", data=fields, headers=headers)
        assert "Waiting for its turn" in waiting.text
        cancelled = visitor.post(re.search('hx-post="(.*?)"', waiting.text)[1], headers=headers)
        assert "Cancelled. Nothing was stored." in cancelled.text
        assert [job["status"] for job in server.api.read("/jobs")["jobs"]] == ["cancelled"]


JUNK = ["", "\x00", "1e99", "0001-01-01", "9" * 5000]


def test_junk_in_any_field_is_refused_and_never_breaks_a_page(api, visitor):
    model = api.fit(method="identity", scores=[0.1, 0.2], outcomes=[0, 1])
    dataset = dataset_in(uploaded(visitor, "score,outcome\n0.1,0\n0.3,1\n"))
    preview = hidden_fields(previewed(visitor, model))
    offset = {"step": "submit", "reason": "", "lgd": "", "asset_class": "", "effective_from": ""}
    forms = {
        "offset": preview | offset,
        "look-up": {"scores": "0.1", "segments": "", "as_of": "", "as_of_time": ""},
        "versions/1": {"action": "activate", "reason": "x", "expected_version": "1"},
        "outcomes": {"dataset": dataset, "period": "", "start": "", "version": ""},
    }
    for tail, fields in forms.items():
        for name, junk in product(fields.keys() - {"csrf_token"}, JUNK):
            response = visitor.submit(f"/console/models/{model}/{tail}", **fields | {name: junk})
            assert response.status_code < 500, (tail, name, junk[:9])
    for junk in JUNK:
        assert visitor.get("/", params={"search": junk}).status_code < 500
