"""Joining a head to its body loses and delays nothing."""

import socket

import pytest


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_small_answer_arrives_whole_in_the_first_read(sqlite_api, method, connection):
    request = f"{method} /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: {connection}\r\n\r\n"

    with socket.create_connection(("127.0.0.1", sqlite_api.base_url.port), timeout=30) as caller:
        caller.sendall(request.encode())
        head, _, body = caller.recv(65536).partition(b"\r\n\r\n")

    assert head.startswith(b"HTTP/1.1 200")
    assert body == (b'{"status":"ok","stale":false}' if method == "GET" else b"")
