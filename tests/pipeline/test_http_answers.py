"""Pages, waits, character sets and limits of the HTTP parts."""

import gzip
import itertools
import json
import threading
import time
import zlib

import pytest

from rp_connect.pipeline import HTTPSink, HTTPSource, MapStage, SinkError, SourceError
from tests.pipeline.helpers import build, collect


def answering(server, *replies):
    """Have the server give these replies in turn, each `(status, headers, body)`, and the last again after that."""
    replies = [(status, headers, [body]) for status, headers, body in replies]
    server.answer = itertools.chain(replies, itertools.repeat(replies[-1])).__next__
    return server


def page(body, link=None):
    return 200, {"Link": link} if link else {}, json.dumps(body).encode()


def test_every_page_is_read_with_the_credentials(serve):
    server = serve()
    answering(
        server,
        page([1], f'<{server.url}?page=9>; rel="last", <{server.url}?page=2&ids=1,2;3>; rel="next"'),
        page([], '</back>; title="a, <b>; rel=next"; rel=prev, <?page=3>; title="x=y"; REL="Next last"'),
        page([2, 3], "</more>;rel=next"),
        page([4], '</data>; rel="first"'),
    )
    source = HTTPSource(server.url.replace("//", "//me:p%40ss@"), headers={"X-Key": "k"}, params={"page": 1})
    assert collect(source) == [1, 2, 3, 4]
    assert [r.path for r in server.requests] == ["/data?page=1", "/data?page=2&ids=1,2;3", "/data?page=3", "/more"]
    assert {(r.headers["X-Key"], r.headers["Authorization"]) for r in server.requests} == {("k", "Basic bWU6cEBzcw==")}


def test_a_next_page_on_another_server_is_an_error(serve):
    other = serve([b"[2]"])
    pipeline, out = build(HTTPSource(answering(serve(), page([1], f'<{other.url}?key=secret>; rel="next"')).url))
    with pytest.raises(SourceError, match=rf"on another server, http://127.0.0.1:{other.server_port}$"):
        pipeline.run_sync()
    assert (out, other.requests) == ([1], [])


def test_pages_after_a_redirect_to_another_server_get_no_credentials(serve):
    other = answering(serve(), page([1], "</2>; rel=next"), page([2]))
    url = serve(status=302, Location=other.url).url.replace("//", "//me:secret@")
    assert collect(HTTPSource(url, headers={"X-Key": "secret"})) == [1, 2]
    assert not any(name in r.headers for r in other.requests for name in ("X-Key", "Authorization"))


@pytest.mark.parametrize(
    "rest", [[page([2], "</data#top>; rel=next")], [page([2], "</3>; rel=next"), (302, {"Location": "/data"}, b"")]]
)
def test_a_loop_of_links_is_an_error_and_repeats_nothing(serve, rest):
    pipeline, out = build(HTTPSource(answering(serve(), page([1], "</2>; rel=next"), *rest, page([1])).url))
    with pytest.raises(SourceError, match="loop"):
        pipeline.run_sync()
    assert out == [1, 2]


def test_an_empty_page_that_links_to_itself_is_the_end_and_endless_redirects_are_an_error(serve):
    assert collect(HTTPSource(answering(serve(), page([1], "</2>; rel=next"), page([], "</2>; rel=next")).url)) == [1]
    with pytest.raises(SourceError, match="redirected more than 20 times"):
        collect(HTTPSource(serve(status=302, Location="/data").url))


def test_a_key_names_the_records(serve):
    pages = page({"data": {"items": [1, 2]}, "n": 2}, "</2>; rel=next"), page({"data": {"items": None}})
    assert collect(HTTPSource(answering(serve(), *pages).url, records_key=["data", "items"])) == [1, 2]
    url = serve([b'{"results": [1], "count": 1}']).url
    assert collect(HTTPSource(url, records_key="results")) == [1]
    with pytest.raises(SourceError, match="no 'items' for records_key; it has 'results', 'count'"):
        collect(HTTPSource(url, records_key="items"))
    with pytest.raises(SourceError, match="must hold a list, got a int"):
        collect(HTTPSource(url, records_key="count"))


def use_source(url, **options):
    return collect(HTTPSource(url, **options))


def use_sink(url, **options):
    return collect([1], sinks=[HTTPSink(url, **options)])


@pytest.mark.parametrize("use", [use_source, use_sink])
def test_a_busy_server_is_asked_again_when_it_says(serve, use):
    by_date = {"Date": "Sun, 06 Nov 1994 08:49:37 GMT", "Retry-After": "Sun, 06 Nov 1994 08:49:38 GMT"}
    past = {"Retry-After": "Sun Nov  6 08:49:37 1994"}
    replies = (429, {"Retry-After": "0.2"}, b""), (503, by_date, b""), (429, past, b""), page([1])
    server, started = answering(serve(), *replies), time.monotonic()
    assert use(server.url) == [1]
    assert time.monotonic() - started >= 1.2
    assert [r.body for r in server.requests] == [b"1" if use is use_sink else b""] * 4


@pytest.mark.parametrize("use", [use_source, use_sink])
@pytest.mark.parametrize(
    ("wait", "message", "requests"),
    [
        ("86400", "waits of 86400 s in all, which is more than max_wait=300", 1),
        ("Fri, 31 Dec 9999 23:59:59 GMT", "more than max_wait=300", 1),
        ("0", "also after 10 retries", 11),
        ("soon", "HTTP 429 Too Many Requests$", 1),
    ],
)
def test_waiting_has_limits(serve, use, wait, message, requests):
    server = serve(status=429, **{"Retry-After": wait})
    with pytest.raises(SinkError if use is use_sink else SourceError, match=message):
        use(server.url)
    assert len(server.requests) == requests


def test_stop_ends_a_wait(serve, wait_until):
    server = serve(status=429, **{"Retry-After": "250"})
    pipeline, _ = build(HTTPSource(server.url))
    threading.Thread(target=lambda: wait_until(lambda: server.requests) and pipeline.stop()).start()
    assert pipeline.run_sync().record_count == 0
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "actual", "declared"),
    [
        *[("Zoë", "utf-8", wrong) for wrong in ("iso-8859-1", "us-ascii", "utf-16", "no-such")],
        ("Zoë", "utf-8-sig", "windows-1252"),
        ("Zoë", "iso-8859-1", "iso-8859-1"),
        ("Łoś", "iso-8859-2", "iso-8859-2"),
        ("Zoë", "utf-16", "utf-16"),
        ("Zoe", "utf-16-be", "utf-16be"),
    ],
)
def test_utf8_is_read_as_utf8_whatever_the_charset(serve, name, actual, declared):
    records = ["x" * 100_000, name]
    body = json.dumps(records, ensure_ascii=False).encode(actual)
    assert (
        collect(HTTPSource(serve([body], **{"Content-Type": f"application/json; charset={declared}"}).url)) == records
    )


def test_compressed_bodies(serve):
    lines = b"".join(b'{"n": %d}\n' % n for n in range(30_000))
    for coding, body in [
        ("gzip", gzip.compress(lines[:70_001]) + gzip.compress(lines[70_001:])),
        ("deflate", zlib.compress(lines)),
        ("deflate", zlib.compress(lines, wbits=-15)),
    ]:
        assert collect(HTTPSource(serve([body], **{"Content-Encoding": coding}).url)) == [
            {"n": n} for n in range(30_000)
        ]
    for coding, body, message in [
        ("gzip", gzip.compress(b"1\n2\n")[:-8], "cut short"),
        ("gzip", b"\x1f\x8bnonsense", "damaged"),
        ("gzip, gzip", gzip.compress(gzip.compress(b"1")), "only gzip was asked for"),
    ]:
        with pytest.raises(SourceError, match=message):
            collect(HTTPSource(serve([body], **{"Content-Encoding": coding}).url))


def test_a_thousandfold_body_is_read_up_to_the_limit_on_size(serve):
    def lengths(count):
        body = gzip.compress(b'"%b"\n' % (b"x" * (1 << 20))) * count
        return collect(HTTPSource(serve([body], **{"Content-Encoding": "gzip"}).url), MapStage(len))

    assert lengths(40) == [1 << 20] * 40
    with pytest.raises(SourceError, match="expands more than 250 times, past 256 MiB"):
        lengths(1000)


def test_a_value_without_end_is_refused(serve):
    with pytest.raises(SourceError, match="one value is longer than 256 MiB"):
        collect(HTTPSource(serve(itertools.repeat(b" " * (1 << 20), 300)).url))


def test_bodies_that_hold_no_records_are_not_read(serve):
    sent = []

    def huge():
        for count in range(300):
            sent.append(count)
            yield b"x" * (1 << 20)

    assert use_sink(serve(huge()).url) == [1]
    assert use_source(serve(huge(), status=302, Location=serve([b"[1]"]).url).url) == [1]
    assert max(sent) < 100
