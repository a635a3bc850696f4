"""`status`, `brief`, the pull request and the page tell one story, and it is git's."""

import random
import re
from contextlib import suppress
from dataclasses import replace

import pytest

from ratchet.commands.accept import accept
from ratchet.commands.baseline import baseline
from ratchet.commands.certify import certify
from ratchet.commands.finalize import finalize, plan
from ratchet.commands.promote import promote
from ratchet.commands.resume import resume
from ratchet.commands.status import kept_commits, status
from ratchet.commands.sync import sync
from ratchet.commands.undo import undo
from ratchet.config.loop import Knob
from ratchet.decision.stack import first_row
from ratchet.errors import InputError
from ratchet.ledger import account_text as say
from ratchet.ledger.account import account
from ratchet.loop.brief import brief
from ratchet.report.data import ReportData
from ratchet.report.markdown import markdown
from ratchet.report.panels import knobs
from ratchet.verify import verify
from ratchet.verify.total import stated_total
from tests.support import team
from tests.support.made_up_rows import CONFIG, ledger
from tests.support.project import tier

CERTIFY = '[certify]\ncommand = "sh score.sh"\nmax_looks = 99'
DEFERRED = tier("fast") + tier("full", "deferred = true")
ONLY_FAST = 'test "$RATCHET_TIER" = fast || COST=$((COST + 20))\n'


def page_of(project):
    data = ReportData(project.campaign())
    return data.view(data.rows())


def assert_all_agree(project):
    campaign = project.campaign()
    now, state, shown = status(campaign, 1000), campaign.state, page_of(project)
    on_branch = kept_commits(campaign.git, state.baseline, state.checkpoint)
    ids = [first_row(campaign.ledger, kept.trailers["Row"]).id for kept in on_branch]
    assert [(keep.id, keep.commit) for keep in now.keeps] == [
        (i, k.commit) for i, k in zip(ids, on_branch, strict=True)
    ]
    assert now.kept == len(ids) and {keep.id for keep in now.largest} <= set(ids)
    assert now.queued == len(kept_commits(campaign.git, state.validated, state.checkpoint)) + len(state.redo)

    body, told, chart = markdown(ReportData(campaign)), brief(campaign), shown["scopes"][0]["charts"][0]
    assert say.counts(now) in body and shown["summary"]["counts"] == say.counts(now)
    assert say.counts(now) in told or not now.tried
    assert all(text in body and text in shown["summary"]["warnings"] for text in say.warnings(now))
    assert "held-out" not in told and f"scores {now.score:g};" in told
    assert (chart.metric, chart.direction, chart.steps[-1].y) == (now.metric, now.direction, now.score)
    listed = {row["id"]: row["flags"][0] for row in shown["rows"] if row["tone"] == "keep" and row["id"] in ids}
    assert listed == {keep.id: keep.status for keep in now.keeps}
    assert sum(point.mark == "keep" for point in chart.points) == now.kept + now.taken + now.earlier
    if now.kept:
        said = stated_total(body)
        assert (said.keeps, said.before, said.after, said.gain) == (
            now.kept,
            now.baseline_score,
            now.score,
            now.total_gain,
        )
        assert all(say.headline(now) in text for text in (body, told, shown["summary"]["headline"]))
    return now


@pytest.mark.parametrize("seed", range(3))
def test_they_agree_after_any_sequence_of_events(bare, seed):
    rng, evaluator = random.Random(seed), team.PARTS.replace("$COST", "$((COST + 500))")
    project = team.start(bare, evaluator=evaluator, tiers=DEFERRED if seed % 3 else None, more=CERTIFY)

    def edit(n, gain, more=""):
        project.write(f"model/{n}.part", f"COST=$((COST - {gain}))\n{more}")
        project.judge(description=f"idea {n}")

    def accepted(n):
        promote(project.campaign())
        project.write(f"model/{n}.part", f"COST=$((COST + {rng.choice([-1, 2])}))\n")
        accept(project.campaign(), "by hand")

    def synced(n):
        team.upstream(project, {"library.sh": f"COST=$((COST + {n}))\n"})
        sync(project.campaign(), "trunk")

    def finalized(n):
        promote(project.campaign())
        finalize(project.campaign(), plan(project.campaign(), f"review-{n}"))

    def certified(n):
        promote(project.campaign())
        if status(project.campaign()).kept:
            certify(project.campaign())

    events = [lambda n: edit(n, rng.randint(1, 5))] * 4 + [lambda n: edit(n, -3), lambda n: edit(n, 4, ONLY_FAST)]
    events += [lambda n: undo(project.campaign()), lambda n: promote(project.campaign())]
    events += [accepted, synced, finalized, certified]
    events += [lambda n: (promote(project.campaign()), baseline(project.campaign()))]
    for n, event in enumerate([*events[:2], *rng.sample(events, len(events))]):
        with suppress(InputError):  # nothing to undo, or to finalize
            event(n)
        now = assert_all_agree(project)
    project.campaign().ledger.path.unlink()  # the index is made again from the rows
    assert status(project.campaign(), 1000) == now


def test_a_keep_that_promote_takes_out_is_marked_as_removed(bare):
    project = team.start(bare, tiers=DEFERRED)
    first, culprit, last = (team.keep(project, *part) for part in (("a", 1), ("b", 9, ONLY_FAST), ("c", 2)))
    assert [keep.status for keep in assert_all_agree(project).keeps] == ["promotable"] * 3
    taken_out = next(row for row in promote(project.campaign()) if row.git_action == "rewound")
    now, data = assert_all_agree(project), ReportData(project.campaign())
    assert say.counts(now) == "Kept 2 of 3 candidates; 1 more removed again."
    assert [(keep.description, keep.status) for keep in now.largest] == [("c", "validated"), ("a", "validated")]
    outcomes = {row["id"]: row["outcome"] for row in page_of(project)["rows"]}
    assert [outcomes[row.id] for row in (first, culprit, last)] == ["keep", "removed", "removed"]
    undone = undo(project.campaign())
    views = data.ledger.refresh() or data.row_views(data.rows())
    assert "-COST=$((COST - 9))" in views[taken_out.id].diff and ("Took out", culprit.id) in views[taken_out.id].links
    assert "-COST=$((COST - 2))" in views[undone.id].diff and views[culprit.id].command.endswith(culprit.id)


def test_a_failed_held_out_check_stands_beside_the_gain(bare):
    project = bare.start(more=CERTIFY)
    project.judge(47, "COST_certify=55")
    certify(project.campaign())
    assert_all_agree(project)
    assert re.search(r"total gain \+3\nWARNING: The gain does not hold on held-out data", project.ratchet("status"))


def test_the_deciding_tiers_metric_is_drawn_and_a_new_baseline_is_set_apart(bare):
    project = bare.start()
    project.judge(40)
    project.start(tier("full", 'metric = "size"\ndirection = "maximize"'))
    project.judge(40, "SIZE=12")
    now, scopes = assert_all_agree(project), page_of(project)["scopes"]
    assert (say.headline(now), say.counts(now)) == ("20% better", "Kept 1 of 1 candidate.")
    drawn = [[(chart.metric, chart.direction) for chart in scope["charts"]] for scope in scopes]
    assert drawn == [[("size", "maximize")], [("cost", "minimize")], [("size", "maximize"), ("cost", "minimize")]]
    assert "changed config" in scopes[0]["note"]


def test_a_shift_of_the_machine_is_not_drawn_as_a_gain(bare):
    bare.write("score.sh", '. ./model/model.sh\necho "cost: $((COST - $(cat ../faster)))"\n')
    (bare.home / "faster").write_text("0")
    project = bare.start()
    (project.home / "faster").write_text("20")
    project.judge(45)
    assert say.headline(assert_all_agree(project)) == "10% better"
    (chart,) = page_of(project)["scopes"][0]["charts"]
    assert [(step.y, step.joined) for step in chart.steps] == [(50, False), (30, False), (25, True)]
    assert "machine shifted" in chart.notes[0]
    body = markdown(ReportData(project.campaign()))
    assert "shifts of the machine" in body and verify(project.campaign().git, project.base, report=body).ok


def test_finalize_corrects_the_total_and_verify_checks_the_percentage(bare):
    bare.write("score.sh", '. ./model/model.sh\necho "cost: $((COST + LUCK * (RATCHET_SEED > 100)))"\n')
    project = bare.start()
    project.judge(40, "LUCK=6")
    finalize(project.campaign(), plan(project.campaign()))
    now = assert_all_agree(project)
    assert (now.total_gain.estimate, now.estimated_gain.estimate, say.headline(now)) == (4, 10, "8% better")
    body, span = markdown(ReportData(project.campaign())), f"{project.base}..HEAD"
    assert verify(project.campaign().git, span, report=body).ok
    assert "is not 80%" in verify(project.campaign().git, span, report=body.replace("**8%", "**80%")).problems[0]


def test_imports_have_counts_and_a_view_of_their_own(project):
    log = project.home / "results.tsv"
    log.write_text(
        "commit\tcost\tstatus\tdescription\na\t70\tkeep\tfirst\nb\t60\tkeep\tsecond\nc\t80\tdiscard\tthird\n"
    )
    project.ratchet("import", str(log))
    now, scopes = assert_all_agree(project), page_of(project)["scopes"]
    assert (now.imported, now.tried) == ({"discard": 1, "keep": 2}, {})
    assert [(len(scope["charts"][0].points), scope["charts"][0].imported) for scope in scopes] == [
        (1, 0),
        (3, 3),
        (4, 3),
    ]


def test_the_account_spans_two_clones_that_both_went_on(bare):
    project = team.start(bare, ("a", 1))
    project.git("init", "-q", "--bare", "-b", "work", str(remote := project.home / "remote"))
    project.git("remote", "add", "origin", str(remote))
    project.git("push", "-q", "origin", "work")
    project.ratchet("share", "push")
    resume((other := team.clone(project, "other", remote)).campaign())
    team.keep(other, "b", 2)
    team.keep(project, "c", 3)
    project.git("push", "-q", "origin", "work")
    project.ratchet("share", "push")
    other.ratchet("resume")
    assert say.counts(assert_all_agree(other)) == "Kept 3 of 3 candidates."


def test_the_account_does_the_same_work_at_any_size(project):
    def steps():
        campaign, count = project.campaign(), []
        campaign.ledger._index._db.set_progress_handler(lambda: count.append(1), 10)
        account(campaign.ledger), brief(campaign)
        return len(count)

    def grow(count):
        campaign = project.campaign()
        campaign.ledger.append([campaign.row("discard", reason="no_gain", tree=f"{n:040}") for n in range(count)])

    project.judge(40)
    grow(200)
    few = steps()
    grow(3000)
    assert steps() <= 1.1 * few


def test_a_huge_diff_is_named_and_not_read(project):
    project.write("model/table.txt", b"".join(b"%d\n" % n for n in range(500_000)))
    row = project.judge(60)
    data = ReportData(project.campaign())
    diff = data.row_views(data.rows())[row.id].diff
    assert "+COST=60" in diff and "too large for this page" in diff and len(diff) < 1000


def test_a_knob_that_is_searched_on_a_log_scale_is_drawn_on_one():
    rows = [row for row in ledger(200) if 0.001 < row.details.get("params", {}).get("rate", 0) < 0.02]
    for log in (True, False):
        config = replace(CONFIG, knob=(Knob("k.json", "rate", 0.001, 0.02, log=log),))
        assert [plot.log for plot in knobs(rows, config)] == [log, False]


def test_a_smoke_keep_that_is_validated_is_explained_wherever_it_shows(bare):
    bare.write("score.sh", '. ./model/model.sh\necho "cost: $COST.$RATCHET_SEED"\n')
    project = bare.start(more="[verdict]\nmax_runs = 1\ndeterministic = false")
    kept, data = project.judge(10), ReportData(project.campaign())
    assert (kept.status, "smoke" in kept.flags) == ("validated", True)
    facts = dict(data.row_views(data.rows())[kept.id].facts)
    assert all(say.SMOKE in text for text in (project.ratchet("status"), markdown(data), facts["Note"]))


def test_status_has_the_keys_that_scripts_rely_on(project):
    project.judge(40)
    now = project.json("status")
    keys = """campaign branch series tier metric direction checkpoint head head_branch score baseline baseline_score
    validated total_gain noise detectable deterministic smoke rows reasons queued keeps surrogates"""
    assert set(keys.split()) <= now.keys() and {"id", "commit", "description", "status"} <= now["keeps"][0].keys()
