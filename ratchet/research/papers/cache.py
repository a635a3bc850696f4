"""Search with a cache, and mark what a campaign has tried."""

import hashlib
import os
import re
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import orjson

from ratchet import locks
from ratchet.config.loop import Papers
from ratchet.config.schema import Config
from ratchet.errors import MissingExtraError
from ratchet.ledger.ledger import Ledger
from ratchet.measure.resources import cache_folder
from ratchet.research.papers.model import Paper, SearchError
from ratchet.value_type import value_type

FRESH = 24 * 3600  # arXiv's listings change once a day
REST = 15 * 60  # how long the brief leaves a failing service alone
IN_BRIEF = 5


@value_type()
class SearchResult:
    papers: tuple[Paper, ...] = ()
    fetched: float = 0.0  # 0: never
    failed: float = 0.0
    error: str = ""  # of the last attempt; any papers are then from an earlier one


def find(
    query: Papers, *, until: str | None = None, limit: int = 10, fresh: float = FRESH, rest: float = 0
) -> SearchResult:
    """Search, unless the cache has an answer younger than `fresh` seconds or a failure younger than `rest`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        from ratchet.research.papers import search
    except ImportError:
        raise MissingExtraError("papers", "Searching for papers") from None
    wanted = search.expression(query, until)
    folder = cache_folder() / "papers"
    asked = (wanted, query.min_stars, limit, os.environ.get("RATCHET_ARXIV_URL"))
    path = folder / f"{hashlib.sha256(repr(asked).encode()).hexdigest()[:32]}.json"
    # arXiv's limit on requests is per user, so it holds across processes too.
    with locks.exclusive(folder / "lock"):
        try:
            known = TypeAdapter(SearchResult).validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            known = SearchResult()
        if 0 <= time.time() - known.fetched < fresh:
            return SearchResult(known.papers, known.fetched)
        if 0 <= time.time() - known.failed < rest:
            return known
        last = folder / "last-request"
        if last.exists():
            time.sleep(min(search.DELAY, max(0, last.stat().st_mtime + search.DELAY - time.time())))
        try:
            found = SearchResult(tuple(search.fetch(wanted, query.min_stars, limit)), time.time())
        except SearchError as error:
            found = replace(known, failed=time.time(), error=str(error))
        finally:
            last.touch()
        path.write_bytes(orjson.dumps(found))
        return found


def marked(papers: Sequence[Paper], ledger: Ledger) -> list[Paper]:
    """A paper is tried once a row's description holds its id or its title."""
    written = "\n".join(row.description for row in ledger.rows()).casefold() if papers else ""

    def tried(paper: Paper) -> bool:
        named = re.search(rf"(?<![\d.]){re.escape(paper.id.casefold())}(?!\d)", written)
        return bool(named) or (paper.title.count(" ") >= 2 and paper.title.casefold() in written)

    return [replace(paper, tried=tried(paper)) for paper in papers]


def paper_line(paper: Paper) -> str:
    stars = "" if paper.stars is None else f" ({paper.stars} stars)"
    code = f" {paper.repository}{stars}" if paper.repository else ""
    return f"[{'tried' if paper.tried else 'new'}] arXiv:{paper.id} ({paper.published}) {paper.title[:200]}{code}"


def for_brief(config: Config, ledger: Ledger, notify: Callable[[str], None]) -> list[str]:
    """A line a paper for the config's [papers], new ones first. It never raises: a search must not stop a loop."""
    try:
        if (query := config.papers) is None:
            return []
        found = find(query, limit=4 * IN_BRIEF, rest=REST)
        if found.error and not found.papers:
            raise SearchError(found.error)
        papers = sorted(marked(found.papers, ledger), key=lambda paper: paper.tried)[:IN_BRIEF]
        return [f"{paper_line(paper)}: {textwrap.shorten(paper.abstract, 280)}" for paper in papers]
    except Exception as error:
        notify(f"The brief has no papers. {error}")
        return []
