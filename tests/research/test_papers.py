"""Against a loopback server that answers as the manuals of arXiv and GitHub describe. No live service is reached."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

import pytest

from ratchet.config.loop import Papers
from ratchet.errors import InputError
from ratchet.research.papers import search
from ratchet.research.papers.cache import find, for_brief

ERROR = """<entry><id>http://arxiv.org/api/errors#bad_query</id><title>Error</title>
<summary>unbalanced bracket</summary>
<updated>2025-01-01T00:00:00-04:00</updated></entry>"""


def feed(entries, total):
    return (
        '<?xml version="1.0" encoding="UTF-8"?><feed xmlns="http://www.w3.org/2005/Atom" '
        'xmlns:opensearch="http://a9.com/-/spec/opensearch/1.1/" xmlns:arxiv="http://arxiv.org/schemas/atom">'
        f"<opensearch:totalResults>{total}</opensearch:totalResults>{''.join(entries)}</feed>"
    )


def entry(number, comment=""):
    return f"""<entry><id>http://arxiv.org/abs/2501.{number:05}v2</id><title>Made-up
      method {number}</title><published>2025-01-02T10:00:00Z</published><updated>2025-02-02T10:00:00Z</updated>
    <summary> It is &lt;better&gt;.
    # Really\u202e</summary><author><name>A. Author</name></author><arxiv:comment>{comment}</arxiv:comment>
    <arxiv:primary_category term="cs.LG"/><category term="cs.LG"/></entry>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlparse(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path.startswith("/repos/"):
            status, body = server.repositories.get(url.path.removeprefix("/repos/"), (404, {"message": "Not Found"}))
            body = json.dumps(body)
        else:
            server.asked.append((time.monotonic(), query))
            page = server.entries[int(query["start"]) :][: int(query["max_results"])]
            status, body = next(server.replies, None) or (200, feed(page, len(server.entries)))
        if status is None:
            time.sleep(0.3)
            return
        self.send_response(status)
        if status == 301:
            self.send_header("Location", json.loads(body)["url"])
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.entries, server.asked, server.replies, server.repositories = list(map(entry, range(5))), [], iter(()), {}
        address = f"http://127.0.0.1:{server.server_port}"
        server.env = {"RATCHET_ARXIV_URL": f"{address}/api/query", "RATCHET_GITHUB_URL": address, "GITHUB_TOKEN": ""}
        server.env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "no_proxy": "*", "NO_PROXY": "*"}
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(search, "DELAY", 0.0)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def brief_lines(campaign):
    return for_brief(campaign.config, campaign.ledger, campaign.notify)


def test_words_and_filters_become_arxivs_syntax():
    asked = Papers('byte "language model"', ("cs.LG", "stat.ML"), "2024-03-01")
    assert search.expression(asked, "2024-12-31") == (
        '(all:byte AND all:"language model") AND (cat:cs.LG OR cat:stat.ML) '
        "AND submittedDate:[202403010000 TO 202412312359]"
    )
    assert search.expression(Papers("ti:rotary OR au:su"), None) == "(ti:rotary OR au:su)"
    assert search.expression(Papers("rope OR alibi"), None) == "(all:rope OR all:alibi)"
    assert search.expression(Papers("(rope OR alibi) long"), None) == "((all:rope OR all:alibi) AND all:long)"
    for bad in (
        Papers("?"),
        Papers("a", ("cs.LG) OR (x",)),
        Papers("a", since="01/02/24"),
        Papers("a", (), "2031-01-01"),
    ):
        with pytest.raises(InputError):
            search.expression(bad, "2030-01-01")


def test_pages_and_searches_keep_the_delay_and_an_empty_page_is_asked_again(service, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 2)
    monkeypatch.setattr(search, "DELAY", 0.06)
    service.replies = iter([None, (200, feed([], 5))])
    papers = find(Papers("a")).papers
    find(Papers("b"), limit=1)
    assert [paper.id for paper in papers] == [f"2501.0000{n}" for n in range(5)]
    assert (papers[0].title, papers[0].abstract) == ("Made-up method 0", "It is <better>. # Really")
    assert [query["start"] for _, query in service.asked] == ["0", "2", "2", "4", "0"]
    assert all(later[0] - earlier[0] > 0.045 for earlier, later in itertools.pairwise(service.asked))


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ((200, feed([ERROR], 1)), "unbalanced bracket"),
        ((400, feed([ERROR], 1)), "unbalanced bracket"),
        ((200, "Rate exceeded."), "Rate exceeded"),
        ((503, "<html>down</html>"), "HTTP 503"),
        ((None, ""), "Timeout"),
    ],
)
def test_a_failure_is_named_and_never_cached_as_no_papers(service, monkeypatch, reply, says):
    monkeypatch.setattr(search, "TIMEOUT", 0.1 if reply[0] is None else 20)
    service.replies = itertools.repeat(reply)
    assert says in find(Papers("a")).error
    monkeypatch.setattr(search, "TIMEOUT", 20)
    service.replies = iter(())
    assert len(find(Papers("a")).papers) == 5


def test_the_cache_answers_and_outlives_an_outage(service):
    first = find(Papers("a"))
    assert find(Papers("a")) == first and len(service.asked) == 1
    service.replies = itertools.repeat((500, ""))
    stale = find(Papers("a"), fresh=0)
    assert stale.papers == first.papers and "500" in stale.error


def test_only_repositories_that_exist_and_have_the_stars_pass(service):
    links = [
        "none",
        "https://github.com/a/gone",
        "(github.com/a/few)",
        "https://github.com/a/old.git.",
        "github.com/a/big.",
    ]
    service.entries = [entry(number, link) for number, link in enumerate(links)]
    service.repositories = {"a/few": (200, {"stargazers_count": 9}), "a/big": (200, {"stargazers_count": 10})}
    service.repositories["a/old"] = (301, {"url": "/repos/a/big"})
    found = find(Papers("a", min_stars=10)).papers
    assert [(paper.repository, paper.stars) for paper in found] == [
        ("https://github.com/a/old", 10),
        ("https://github.com/a/big", 10),
    ]
    service.repositories["a/few"] = (403, {"message": "API rate limit exceeded"})
    assert "GITHUB_TOKEN" in find(Papers("a", min_stars=0)).error


def test_nothing_is_asked_unless_it_is_configured(project, service):
    assert brief_lines(project.campaign()) == [] and not service.asked


def test_tried_papers_are_marked_and_come_last_in_the_brief(bare, service):
    bare.env |= service.env
    bare.start(more='[papers]\nquery = "a"')
    bare.judge(60, description="as in arXiv:2501.00000v1, not 12501.00002 or 2501.000031")
    bare.judge(61, description="MADE-UP METHOD 1")
    lines = brief_lines(bare.campaign())
    assert [line.split()[0] for line in lines] == ["[new]"] * 3 + ["[tried]"] * 2
    assert [paper["tried"] for paper in bare.json("papers", "--limit", "20")] == [True, True, False, False, False]
    assert len(service.asked) == 1


def test_a_failed_search_neither_stops_the_brief_nor_slows_the_next(bare, service):
    service.replies = itertools.repeat((503, ""))
    campaign = bare.start(more='[papers]\nquery = "a"').campaign()
    assert brief_lines(campaign) == []
    service.asked.clear()
    assert brief_lines(campaign) == [] and not service.asked


def test_the_command_works_outside_a_repository(bare, service):
    bare.env |= service.env
    out = bare.ratchet("papers", "byte", "models", "--category", "cs.LG,cs.CL", "--limit", "1", cwd=bare.home)
    assert out.startswith("[new] arXiv:2501.00000 (2025-01-02) Made-up method 0\n")
    assert service.asked[0][1]["search_query"] == "(all:byte AND all:models) AND (cat:cs.LG OR cat:cs.CL)"
    assert "nothing to search for" in bare.ratchet("papers", code=2)


def test_a_search_that_finds_nothing_asks_once(service):
    service.entries = []
    found = find(Papers("a"))
    assert (found.papers, found.error, len(service.asked)) == ((), "", 1)
