import socket
import ssl
import struct
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from blockstore import Unavailable, rpc, tls
from blockstore.records import remote


class Adder:
    @remote
    def total(self, start: int, numbers: Iterable[int]) -> int:
        if start < 0:
            raise FileNotFoundError(2, "below zero", "/x")
        return start + sum(numbers)

    @remote
    def count(self, stop: int) -> Iterator[int]:
        yield from range(stop)

    def private(self) -> int:
        return 1


@pytest.fixture
def server(in_tmp_path, monkeypatch):
    monkeypatch.setattr(rpc, "HANDSHAKE_S", 1)
    tls.create_key(Path("key"))
    server = rpc.Server(("127.0.0.1", 0), Path("key"))
    threading.Thread(target=server.serve, args=(Adder(),), daemon=True).start()
    return server


def adder(server, key="key", cls=Adder):
    return rpc.Remote(cls, "the adder", server.address, tls.context(Path(key), is_server=False))


def test_calls_streams_and_errors(server):
    client = adder(server)
    with pytest.raises(FileNotFoundError, match="below zero"):
        client.total(-1, range(10_000))
    next(client.count(10**9))  # a stream that is dropped must not answer the next call
    assert (client.total(1, [2, 3]), list(client.count(3))) == (6, [0, 1, 2])
    assert Path("key").stat().st_mode & 0o777 == 0o600


def test_a_connection_is_used_again_only_while_it_is_fresh(server, monkeypatch):
    client, connect, made = adder(server), socket.create_connection, []
    monkeypatch.setattr(socket, "create_connection", lambda *a: made.append(a) or connect(*a))
    for rest_s, connections in (60, 1), (60, 1), (0, 2):
        monkeypatch.setattr(rpc, "REST_S", rest_s)
        assert (client.total(1, []), len(made)) == (1, connections)


def test_only_marked_methods_with_the_right_types(server):
    class Bolder(Adder):
        @remote
        def private(self) -> int: ...

    for call in adder(server, cls=Bolder).private, lambda: adder(server).total("1", []):
        with pytest.raises(Unavailable):
            call()


def test_another_key_or_none_is_refused_both_ways(server):
    tls.create_key(Path("other"))
    with pytest.raises(Unavailable, match="another key"):
        adder(server, "other").total(0, [])
    keyless, foreign = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), tls.context(Path("other"), False)
    for context in keyless, foreign:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with pytest.raises(Unavailable):
            rpc.Remote(Adder, "the adder", server.address, context).total(0, [])


def test_silent_and_oversized_callers_are_dropped_and_disturb_no_one(server):
    with socket.create_connection(server.address, 10) as silent:
        context = tls.context(Path("key"), is_server=False)
        with context.wrap_socket(socket.create_connection(server.address, 10)) as greedy:
            greedy.sendall(struct.pack("<Q", 1 << 40))
            assert greedy.recv(1) == b""
        assert adder(server).total(1, []) == 1
        assert silent.recv(1) == b""
