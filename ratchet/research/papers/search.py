"""Ask arXiv for papers, and GitHub about the repositories that they link. Needs the `papers` extra."""

import datetime
import itertools
import os
import re
import time
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

import requests

from ratchet.config.loop import Papers
from ratchet.errors import InputError
from ratchet.research.papers.model import Paper, SearchError
from ratchet.text.clean import one_line

DELAY = 3.0  # seconds between requests, as arXiv's terms ask
TIMEOUT = 20.0
ATTEMPTS = 3
PAGE = 100
MAX_SCANNED = 300  # results looked through for ones with a repository
NAMESPACES = {
    "": "http://www.w3.org/2005/Atom",
    "arxiv": "http://arxiv.org/schemas/atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
}
WORD = r'"[^"]+"|\w[\w.+-]*'
FIELD = re.compile(r"\b(ti|au|abs|co|jr|cat|rn|all):\S")
REPOSITORY = re.compile(r"(?<![\w-])github\.com/([A-Za-z0-9-]+/[\w.-]*[\w-])", re.IGNORECASE | re.ASCII)


def expression(query: Papers, until: str | None) -> str:
    """The query in arXiv's syntax. Plain words and "quoted phrases" must all occur; field syntax passes through."""
    words = re.findall(WORD, query.query)
    if not words:
        raise InputError("The query has no words. Say what to search for.")
    if "OR" in words:  # elsewhere brackets change nothing, and may be a title's own
        words = re.findall(f"[()]|{WORD}", query.query)
    terms = " AND ".join(word if word in "()" else f"all:{word}" for word in words if word != "AND")
    terms = terms.replace("( AND ", "(").replace(" AND )", ")")
    for operator in ("OR", "ANDNOT"):
        terms = terms.replace(f" AND all:{operator} AND ", f" {operator} ")
    parts = [f"({query.query if FIELD.search(query.query) else terms})"]
    for category in query.categories:
        if not re.fullmatch(r"[a-z-]+(\.[A-Za-z*-]+)?", category):
            raise InputError(f"{category!r} is no arXiv category. Write it like cs.LG or stat.ML.")
    if query.categories:
        parts.append("(" + " OR ".join(f"cat:{category}" for category in query.categories) + ")")
    if query.since or until:
        first, last = _day(query.since or "1991-01-01"), _day(until or f"{datetime.date.today().year + 1}-12-31")
        if first > last:
            raise InputError(f"The range from {first} to {last} is empty. Put the earlier date first.")
        parts.append(f"submittedDate:[{first:%Y%m%d}0000 TO {last:%Y%m%d}2359]")
    return " AND ".join(parts)


def fetch(wanted: str, min_stars: int | None, limit: int) -> list[Paper]:
    """Up to `limit` papers, the most relevant first."""
    most = limit if min_stars is None else max(limit, MAX_SCANNED)
    try:
        papers = (_paper(entry, min_stars is not None) for entry in _entries(wanted, most))
        starred = (one for one in papers if min_stars is None or (one.stars is not None and one.stars >= min_stars))
        return list(itertools.islice(starred, limit))
    except (requests.RequestException, ValueError) as error:
        raise SearchError(f"The search failed ({type(error).__name__}). Check the network, or try later.") from None


def _entries(wanted: str, most: int) -> Iterator[Element]:
    start = 0
    while start < most:
        entries, total = _page(wanted, start, min(most - start, PAGE))
        yield from entries
        start, most = start + len(entries), min(most, total)


def _page(wanted: str, start: int, size: int) -> tuple[list[Element], int]:
    """The entries from `start` on, and how many there are in all. The `arxiv` package cannot be given a timeout."""
    address = os.environ.get("RATCHET_ARXIV_URL") or "https://export.arxiv.org/api/query"
    query = {"search_query": wanted, "sortBy": "relevance", "start": str(start), "max_results": str(size)}
    for attempt in range(ATTEMPTS):
        time.sleep(DELAY if start or attempt else 0)
        response = requests.get(address, query, timeout=TIMEOUT)
        try:
            feed = fromstring(response.content)
        except ParseError:
            feed = Element("none")
        if "/api/errors" in _text(feed, "entry/id"):
            raise SearchError(f"arXiv refused the query: {_text(feed, 'entry/summary')}.")
        if response.ok and not feed.tag.endswith("}feed"):
            raise SearchError(f"arXiv answered {one_line(response.text)!r:.80} and no feed. Try again later.")
        entries, total = feed.findall("entry", NAMESPACES), int(_text(feed, "search:totalResults") or 0)
        if response.ok and (entries or not (start or total)):  # now and then a page is empty by mistake
            return entries, total
    cause = "an empty page" if response.ok else f"HTTP {response.status_code}"
    raise SearchError(f"arXiv answered with {cause}. Try again later.")


def _paper(entry: Element, with_stars: bool) -> Paper:
    linked = REPOSITORY.search(f"{_text(entry, 'arxiv:comment')} {_text(entry, 'summary')}")
    name = linked[1].removesuffix(".git") if linked else None
    return Paper(
        id=re.sub(r"^.*/abs/|v\d+$", "", _text(entry, "id")),
        title=_text(entry, "title"),
        authors=tuple(_text(author, "name") for author in entry.findall("author", NAMESPACES)),
        published=_text(entry, "published")[:10],
        categories=tuple(one_line(one.get("term", "")) for one in entry.findall("category", NAMESPACES)),
        abstract=_text(entry, "summary"),
        repository=name and f"https://github.com/{name}",
        stars=_stars(name) if name and with_stars else None,
    )


def _text(element: Element, path: str) -> str:
    return one_line(element.findtext(path, "", NAMESPACES))


def _stars(name: str) -> int | None:
    """None if the repository is not there."""
    headers = {"Accept": "application/vnd.github+json"}
    if token := os.environ.get("GITHUB_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    address = os.environ.get("RATCHET_GITHUB_URL", "https://api.github.com")
    response = requests.get(f"{address}/repos/{name}", headers=headers, timeout=TIMEOUT)
    if response.status_code in (404, 410, 451) or (response.status_code == 403 and '"block"' in response.text):
        return None
    if not response.ok:  # a spent rate limit says nothing about the repository
        raise SearchError(f"GitHub answered with HTTP {response.status_code}. Set a valid GITHUB_TOKEN, or try later.")
    return int(response.json().get("stargazers_count", 0))


def _day(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is no date. Write it like 2025-01-31.") from None
