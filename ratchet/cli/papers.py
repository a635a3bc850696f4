import textwrap
import time

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_err, print_json, print_out
from ratchet.config.loop import Papers
from ratchet.errors import GitError, InputError
from ratchet.research.papers.cache import paper_line


@click.command()
@click.argument("query", nargs=-1)
@click.option(
    "--category", "categories", multiple=True, metavar="NAME", help="Such as cs.LG. Repeat for any of several."
)
@click.option("--since", metavar="DATE", help="Submitted on or after this day, such as 2025-01-31.")
@click.option("--until", metavar="DATE", help="Submitted on or before this day.")
@click.option("--min-stars", type=click.IntRange(0), help="Only papers whose GitHub repository has so many stars.")
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True, help="The most papers to list.")
@click.option("--refresh", is_flag=True, help="Search again, even if the cache has an answer.")
@campaign_option
@json_option
def command(
    query: tuple[str, ...],
    categories: tuple[str, ...],
    since: str | None,
    until: str | None,
    min_stars: int | None,
    limit: int,
    refresh: bool,
    name: str | None,
    as_json: bool,
) -> None:
    """Search arXiv, and mark the papers that were tried.

    Without a QUERY it uses the config's [papers] table.
    """
    from ratchet.research.papers.cache import FRESH, find, marked
    from ratchet.research.papers.model import SearchError

    try:
        campaign = open_campaign(name)
    except GitError:
        campaign = None
    asked = Papers(" ".join(query)) if query else campaign and campaign.ledger.pin and campaign.config.papers
    if not asked:
        raise InputError("There is nothing to search for. Give a query, or add [papers] to the campaign's config.")
    categories = tuple(part.strip() for written in categories for part in written.split(","))
    stars = asked.min_stars if min_stars is None else min_stars
    asked = Papers(asked.query, categories or asked.categories, since or asked.since, stars)
    found = find(asked, until=until, limit=limit, fresh=0 if refresh else FRESH)
    if found.error and not found.fetched:
        raise SearchError(found.error)
    if found.error:
        print_err(
            f"{found.error} These results are from {time.strftime('%Y-%m-%d %H:%M', time.localtime(found.fetched))}."
        )
    papers = marked(found.papers, campaign.ledger) if campaign else found.papers
    if as_json:
        print_json(papers)
        return
    for paper in papers:
        print_out(f"{paper_line(paper)}\n    {textwrap.shorten(paper.abstract, 200)}")
    if not papers:
        print_out("No paper matches. Try fewer words or wider filters.")
