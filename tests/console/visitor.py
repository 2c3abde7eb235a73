"""A visitor without a browser: it keeps cookies, and fills in forms."""

import html
import re
import time

import httpx


def text_of(response):
    """What a reader sees, on one line."""
    visible = re.sub(r"<style>.*?</style>|<[^>]*>", " ", response.text, flags=re.DOTALL)
    return " ".join(html.unescape(visible).split())


def hidden_fields(response):
    found = re.findall(r'<input type="hidden" name="(.*?)" value="(.*?)">', response.text, re.S)
    return {name: html.unescape(value) for name, value in found}


def refused_field(response):
    return re.search(r'id="([^"]*)-error"', response.text)[1]


class Visitor(httpx.Client):
    def __init__(self, url, key=None):
        super().__init__(
            base_url=url, follow_redirects=True, timeout=120, trust_env=False, verify=False
        )
        self.token = hidden_fields(self.get("/console/sign-in"))["csrf_token"]
        if key:
            page = self.submit("/console/sign-in", key=key).raise_for_status()
            self.token = hidden_fields(page)["csrf_token"]

    def submit(self, path, page=None, **fields):
        """Send a plain form, with the hidden fields of the page that it is on."""
        carried = hidden_fields(page) if page else {}
        return self.post(path, data=carried | {"csrf_token": self.token} | fields)

    def work(self, path, page=None, file=None, **fields):
        """Send a form as htmx does and, if that starts a job, wait for its answer."""
        headers = {"hx-request": "true", "x-csrf-token": self.token}
        data = (hidden_fields(page) if page else {}) | fields
        response = self.post(path, data=data, files=file and {"file": file}, headers=headers)
        if response.status_code == 202:
            job = re.search(r'hx-get="(.*?)"', response.text)[1]
            while "hx-retarget" not in response.headers:
                time.sleep(0.05)
                response = self.get(job, headers=headers).raise_for_status()
        return response
