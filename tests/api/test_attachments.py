import json

import pytest

from tests.support.servers import refused, succeeded

FILE = {"file": ("book.csv", b"PD,outcome,note\n0.1,0,a\n0.2,1,b\n0.3,0,c\n0.4,1,d\n")}


def test_a_file_in_a_form_gives_what_its_columns_give(sqlite_api):
    form = {"request": '{"bootstrap": 0}', "score": "PD"}

    answer = succeeded(sqlite_api.post("/evaluate", data=form, files=FILE))

    columns = {"scores": [0.1, 0.2, 0.3, 0.4], "outcomes": [0, 1, 0, 1]}
    assert answer.json() == sqlite_api.do("/evaluate", bootstrap=0, **columns)
    assert json.loads(answer.headers["calibrant-understood"])["ignored"] == ["note"]


@pytest.mark.parametrize(
    "fields",
    [
        {"request": "{"},
        {"request": "[]"},
        {"request": ["{}", "{}"]},
        {"request": json.dumps({"dataset": "0" * 64})},
        {"request": '{"scores": [0.1]}'},
        {"bootstrap": "0"},
    ],
)
def test_an_unclear_form_is_refused(sqlite_api, fields):
    refused(sqlite_api.post("/evaluate", data={"score": "PD"} | fields, files=FILE))


def test_a_form_without_a_file_is_refused(sqlite_api):
    assert "no file" in refused(sqlite_api.post("/fit", files={"request": (None, "{}")}))["detail"]


@pytest.mark.parametrize("content_type", ["multipart/form-data", "multipart/form-data; boundary=x"])
def test_a_broken_form_is_the_callers_fault(sqlite_api, content_type):
    answer = sqlite_api.post("/fit", content=b"--y\r\n", headers={"content-type": content_type})

    assert answer.is_client_error
    assert answer.headers["content-type"] == "application/problem+json"
