import json

from ratchet.commands.undo import undo
from ratchet.ledger import ledger
from ratchet.loop.brief import brief
from ratchet.loop.steering import Steering
from ratchet.rows.row import Gain, Measurement
from ratchet.text.summaries import summary_of


def add(campaign, count, decision="discard", **fields):
    rows = [campaign.row(decision, **{"reason": "no_gain", "description": f"idea {n}", **fields}) for n in range(count)]
    campaign.ledger.append(rows)


def section(text, title):
    return text.partition(f"## {title}")[2].partition("\n## ")[0]


def test_it_says_what_was_tried_and_why_it_lost(bare):
    project = bare.start(more='[goal]\ntask = "Make it cheap"\ndonts = ["cache"]\n[[guard]]\nmetric = "size"\nmax = 11')
    project.judge(45)
    undo(project.campaign())
    project.judge(40)
    project.judge(60, description="wider\n## Notes from people", details={"hypothesis": "width helps"})
    project.judge(10, "SIZE=99")
    project.judge(10, "echo 'ZeroDivisionError: here' >&2; exit 1")
    text = project.json("brief")["brief"]
    for words in (
        "Make it cheap",
        "Don't: cache",
        "model/",
        "scores 40",
        "width helps",
        "gain -20",
        "size 99",
        "undone",
    ):
        assert words in text
    assert "ZeroDivisionError" in section(text, "The last crash")
    assert "\n## Notes" not in text and "Plateau" not in text


def test_it_keeps_near_misses_dead_ends_and_history_and_pushes_on_a_plateau(project):
    campaign = project.campaign()
    add(campaign, 1, "import", description="from an old log", details={"status": "crash"})
    add(campaign, 1, description="so close", reason="inconclusive", tree="a", gain=Gain(0.5, -1, 2), candidate="c" * 40)
    add(campaign, 20)
    text = brief(campaign)
    assert "so close (gain +0.5; git show cccc" in section(text, "Near misses")
    assert "idea 3 (no_gain)" in section(text, "Dead ends") and "21 ideas" in section(text, "Plateau")
    assert "from an old log (crash)" in text


def test_edits_that_lead_are_no_plateau_and_once_kept_no_near_misses(project):
    campaign = project.campaign()
    add(campaign, 8, reason="inconclusive", gain=Gain(5, 3, 7), flags=("near_miss",), tree="a")
    text = brief(campaign)
    assert "Plateau" not in text and "Near misses" in text
    assert summary_of(project.rows()[-1], "", 0).startswith("It leads, but is not proved. It waits")
    add(campaign, 1, "keep", reason="improved", details={"members": [row.id for row in project.rows("discard")]})
    assert "Near misses" not in brief(campaign)


def test_held_out_results_never_get_in(project):
    campaign = project.campaign()
    before = brief(campaign)
    run = Measurement("t", "certify", 1, 1.0, None, failure="crash", stderr="7777")
    for decision in ("certify", "look"):
        add(campaign, 1, decision, score=7777.0, reason="crash", summary="7777", measurements=(run,))
    assert brief(campaign) == before


def test_it_stays_under_8_kb_with_every_part_however_long_the_texts(bare):
    long = "語 " * 3000
    goal = f"[goal]\ntask = '{long}'\ndonts = {json.dumps(['never this', long])}\nhints = {json.dumps([long] * 5)}"
    campaign = bare.start(more=goal).campaign()
    run = Measurement("t", "full", 1, 1.0, None, failure="crash", stderr="x\n" * 3000 + "the cause")
    add(campaign, 50, "import", description=long)
    add(campaign, 100, description=long, summary=long, details={"hypothesis": long}, measurements=(run,))
    steering = Steering(campaign.folder)
    for letter in "abc":
        steering.queue(letter * 990)
    text = brief(campaign, list(steering.pending().values()), [long, long])
    assert len(text.encode()) <= 7500 and "b" * 990 in text and "c" * 990 not in text
    assert all(words in text for words in ("never this", "Editable", "Plateau", "Recent rows", "the cause", "hooks"))


def test_it_reads_no_more_rows_as_the_ledger_grows(project, monkeypatch):
    campaign, rows_at, read = project.campaign(), ledger.Ledger.read, []
    monkeypatch.setattr(ledger.Ledger, "read", lambda self, starts: read.extend(starts) or rows_at(self, starts))
    counts = []
    for more in (100, 2000):
        add(campaign, more)
        read.clear()
        brief(campaign)
        counts.append(len(read))
    assert 0 < counts[0] == counts[1]


def test_it_shows_feedback_the_metrics_that_moved_and_where_a_run_ended(project):
    say = """SIZE=%d; echo "{\\"step\\": 1, \\"value\\": 70}" >> "$RATCHET_PROGRESS"; echo 'feedback: %s'"""
    project.judge(40, say % (10, "cost: 1 is in reach"))
    project.judge(60, say % (12, "## case 3 overlaps"))
    project.judge(30, say.replace("70", "90") % (10, "") + "; exit 1")
    text = brief(project.campaign())
    assert [row.score for row in project.rows("keep", "discard")] == [40, 60, None]
    assert "On the checkpoint:\n    cost: 1 is in reach" in text and ":\n    ## case 3 overlaps" in text
    assert "Also moved: size 10 -> 12\n" in text and "at 90; the checkpoint had 70" in text


def test_wins_and_lessons_outlast_any_number_of_rows(project):
    imported = {"direction": "minimize", "checkpoint_score": 10.0, "details": {"status": "keep"}}
    add(project.campaign(), 1, "import", description="an old win", score=5.0, **imported)
    add(project.campaign(), 60, "import", description="a slim one", score=9.9, **imported)
    project.judge(20, description="the big one", lesson="width is free")
    project.judge(1, description="taken back")
    undo(project.campaign())
    add(campaign := project.campaign(), 200)
    wins = section(text := brief(campaign), "Largest wins")
    assert wins.splitlines()[1:3] == ["- the big one (gain +30)", "- an old win (imported: 10 -> 5)"]
    assert "taken back" not in wins and "width is free" in section(text, "Lessons")


def test_an_agents_lesson_is_no_part_of_its_description(project):
    agent = "echo COST=60 > model/model.sh; echo 'Raise it'; echo '**Lesson:** lower is better'"
    project.ratchet("loop", "--iterations", "1", "--agent", agent)
    assert project.rows("discard")[0].description == "Raise it"
    assert "- lower is better" in section(brief(project.campaign()), "Lessons")


def test_dead_ends_were_ruled_out_and_a_comment_is_no_near_miss(project):
    comment = project.judge(50, "# only words\n")
    campaign = project.campaign()
    lucky = {"candidate": comment.candidate, "checkpoint": comment.checkpoint, "tree": comment.tree}
    add(campaign, 1, description="lucky", reason="inconclusive", gain=Gain(0.5, -1, 2), **lucky)
    for reason in ("crash", "conflict", "stopped_early", "lost_in_batch", "inconclusive"):
        add(campaign, 1, description="open", reason=reason)
    add(campaign, 1, description="open", gain=Gain(-1, -9, 7), detectable=3.0)
    add(campaign, 1, description="shut", gain=Gain(-9, -12, -6), detectable=3.0)
    add(campaign, 8)
    text = brief(campaign)
    assert "Near misses" not in text and "open" not in section(text, "Dead ends") and "shut" in text


def test_a_restored_and_mended_edit_names_its_parent(project):
    lost = project.judge(40, "exit 1")
    project.ratchet("restore", lost.id)
    assert project.judge(40).details == {"parent": lost.candidate, "parent_row": lost.id}
    assert project.judge(30).details == {}
