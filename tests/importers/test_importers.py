import json
import random
from types import SimpleNamespace

import pytest

from ratchet.errors import InputError
from ratchet.importers.experiment import LogOptions
from ratchet.importers.log import read_log
from ratchet.importers.numbers import scores_in
from ratchet.report.data import ReportData
from tests.support.made_up_rows import CONFIG

CELLS = [
    ["commit", "val_bpb", "memory_gb", "status", "description"],
    ["a1b2c3d", "0.9979", "44.0", "keep", "baseline"],
    ["b2c3d4e", "0.9860", "43.9", "keep", "halve the batch"],
    ["c3d4e5f", "0.000000", "0.0", "crash", "double the width"],
    ["d4e5f6a", "0.9912", "44.1", "discard", "warm up → longer"],
]
READ = [
    ("keep", 0.9979, "baseline"),
    ("keep", 0.986, "halve the batch"),
    ("crash", None, "double the width"),
    ("discard", 0.9912, "warm up → longer"),
]


def table(separator="\t", cells=CELLS):
    return "".join(separator.join(line) + "\n" for line in cells)


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        log = read_log(tmp_path / "log", CONFIG.metric, LogOptions(**options))
        return SimpleNamespace(rows=[SimpleNamespace(**fields) for fields in log.rows], notes=log.notes)

    return read


def told(log):
    return [(one.details["status"], one.score, one.description) for one in log.rows]


@pytest.mark.parametrize(
    "text",
    [
        table(),
        "\ufeff" + table().replace("\n", "\r\n"),
        "Results, night one\n\n" + table().replace("\n", "\n\n") + "\t\t\t\t\nTotal\t2.97\t132\t\t\n",
        "# a remark\n" + table().replace("b2c3d4e", "# another\twith\ttabs\nb2c3d4e"),
        table(","),
        table(";").replace(".", ","),
        table("   "),
        table(cells=[line[::-1] for line in CELLS]),
        table(cells=CELLS[1:]),
        table(cells=CELLS[:3] + CELLS[:1] + CELLS[3:]),
        table().replace("status", "Decision").replace("keep", "KEEP").replace("discard", "Reverted"),
        table(",", [[f'"{cell}"' for cell in line] for line in CELLS]),
        table(" | ", [["", *line, ""] for line in [CELLS[0], ["---"] * 5, *CELLS[1:]]]),
        table().replace("0.000000", "999"),
        table().replace("0.000000", "-"),
        table(cells=CELLS[:2]) + table(" ", CELLS[2:]),
        table(cells=CELLS[:2]) + table("\\t", CELLS[2:]),
        table(cells=CELLS[:3]) + table(cells=[line[::-1] for line in CELLS[:1] + CELLS[3:]]),
        table().replace("keep", "✅").replace("discard", "❌").replace("crash", "💥"),
        table().replace("keep", "1").replace("discard", "0").replace("status", "kept"),
        "[INFO] night one\n" + table().replace("0.9860", "0.9860 (-1.2%)"),
        table().replace("0.000000\t0.0", "0.000000").replace("43.9", "43.9\t12"),
        table() + "e5f6a7b\t0.98\t44.0\tke",
        table().encode() + "e5f6a7b→".encode()[:-1],
        jsonl(*(dict(zip(CELLS[0], line, strict=True)) for line in CELLS[1:])),
        json.dumps([{"decision": s, "change": d, "metrics": {"val_bpb": x}} for s, x, d in READ], indent=2),
        "```json\n" + json.dumps([{"status": s, "idea": d, "val_bpb": x} for s, x, d in READ]) + "\n```\n",
        table().replace("0.9979", "0.9979 ± 0.001").replace("0.9860", "**0.9860**"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert told(read(text)) == READ


def test_imported_rows_are_unverified_and_move_nothing(read):
    rows = read(table()).rows
    assert {(one.flags, hasattr(one, "commit"), one.metric) for one in rows} == {(("unverified",), False, "val_bpb")}
    assert [one.checkpoint_score for one in rows] == [None, 0.9979, 0.986, 0.986]


def test_a_log_that_has_grown_keeps_its_ids_and_equal_rows_stay_apart(read):
    before, after = ([one.id for one in read(table(cells=cells)).rows] for cells in (CELLS, CELLS + CELLS[-1:]))
    assert after[:4] == before and len(set(after)) == 5


def test_stray_quotes_swallow_no_rows(read):
    text = table().replace("halve the batch", '"halve the batch').replace("longer", 'longer"')
    assert [one.description for one in read(text).rows][1:] == ['"halve the batch', READ[2][2], 'warm up → longer"']


@pytest.mark.parametrize("placeholder", ["0.000000", "999", "-999.000", "9999.99", "1e9", "inf", "FAIL"])
def test_a_placeholder_on_a_discard_is_no_score(read, placeholder):
    assert read(table().replace("0.9912", placeholder)).rows[-1].score is None


def test_zero_and_999_are_scores_where_they_are_plausible(read):
    text = "metric\tstatus\n1010\tkeep\n999\tdiscard\n0\tdiscard\n"
    assert [one.score for one in read(text, direction="maximize").rows] == [1010, 999, 0]


def test_the_direction_comes_from_the_flag_then_the_file_then_the_campaign(read):
    stated = "# metric_direction: higher_is_better\n" + table()
    rising = "hits,status\n1,keep\n2,keep\n3,keep\n4,keep\n"
    found = [read(stated, direction="minimize"), read(stated), read(rising), read(table())]
    assert [log.rows[0].direction for log in found] == ["minimize", "maximize", "maximize", "minimize"]


def test_the_score_is_not_a_counter_or_a_delta(read):
    text = "iteration\tdelta\tlatency\tresult\tnotes\n0\t0\t12 ms\tbaseline\ta\n1b\t-2\t10 ms\tkeep\tb\n"
    assert told(read(text, direction="minimize")) == [("baseline", 12, "a"), ("keep", 10, "b")]
    assert [one.score for one in read(text, metric="Delta", direction="minimize").rows] == [0, -2]


def test_a_log_of_failures_does_not_take_memory_for_its_score(read):
    log = read(table(cells=[CELLS[0], ["a", "-", "44.0", "discard", "x"]]))
    assert (log.rows[0].metric, log.rows[0].score) == ("val_bpb", None)


def test_another_metric_goes_the_way_of_its_keeps_once_they_leave_no_doubt(read):
    assert read("accuracy,status\n0.7,keep\n0.8,keep\n0.85,keep\n0.9,keep\n").rows[0].direction == "maximize"


@pytest.mark.parametrize(
    "text",
    [
        "score_ns,status\n80,keep\n85,keep\n",
        "score_ns,status\n1,keep\n2,keep\n3,keep\n4,keep\n",
        "hits,status\n5,baseline\n4,discard\n",
        "hits,status\n1,baseline\n2,baseline\n3,baseline\n4,baseline\n3,keep\n",
        "metric,status\n1,keep\n2,keep\n",
    ],
)
def test_a_direction_that_is_not_plain_is_asked_for(read, text):
    with pytest.raises(InputError, match="--minimize or --maximize"):
        read(text)
    assert read(text, direction="minimize").rows[0].direction == "minimize"


@pytest.mark.parametrize(
    "text",
    [
        "ms,status,tweak\n9,keep,unroll\n8,keep,inline it\n",
        "ms,status,description,notes\n9,keep,unroll,\n8,keep,,inline it\n",
        "experiment,ms,status,tweak\n1,9,keep,unroll\n2,8,keep,inline it\n",
        jsonl(*({"metric": 9, "status": "keep", "tweak": text} for text in ("unroll", "inline it"))),
        jsonl(
            {"metric": 9, "status": "keep", "description": "unroll"},
            {"metric": 8, "status": "keep", "desc": "inline it"},
        ),
    ],
)
def test_no_description_is_dropped(read, text):
    assert [one.description for one in read(text, direction="minimize").rows] == ["unroll", "inline it"]


def test_a_description_that_is_not_plain_is_asked_for(read):
    text = "metric,status,agent,tweak\n9,keep,night shift,unroll\n"
    with pytest.raises(InputError, match="--description"):
        read(text)
    assert told(read(text, description="Tweak")) == [("keep", 9, "unroll")]


def test_all_faulty_lines_are_named_at_once(read):
    text = jsonl({"metric": 5, "status": "keep"}, {"metric": [], "status": 3}, {"status": "keep"})
    with pytest.raises(InputError, match=r"(?s)Line 2, `status`.*Line 2, `metric`.*Line 3, `metric`"):
        read(text)


def test_a_crash_in_json_needs_no_metric(read):
    log = read(jsonl({"metric": 5, "status": "keep", "commit": 1234567}, {"type": "run", "status": "crash"}))
    assert told(log) == [("keep", 5, ""), ("crash", None, "")]


def test_what_was_assumed_is_said(read):
    notes = " ".join(read(table().replace("discard", "parked").replace("0.9860", "3/4")).notes)
    assert "'parked'" in notes and "line 3 ('3/4')" in notes


def test_pi_autoresearch_segments_hooks_and_crashes(read):
    config = {"type": "config", "metricName": "µs", "bestDirection": "higher"}
    rows = read(
        jsonl(
            config,
            {"metric": 5, "status": "keep", "timestamp": 1767225600000, "asi": {"hypothesis": "why"}},
            {"type": "hook", "stage": "before"},
            {"metric": 0, "status": "crash"},
            config,
            {"metric": 70, "status": "keep"},
            {"metric": 80, "status": "checks_failed"},
        )
    ).rows
    assert [(one.details["status"], one.score, one.checkpoint_score) for one in rows] == [
        ("keep", 5, None),
        ("crash", None, 5),
        ("keep", 70, None),
        ("discard", 80, 70),
    ]
    first = rows[0]
    assert (first.metric, first.direction, first.time) == ("µs", "maximize", "2026-01-01T00:00:00Z")
    assert first.details["hypothesis"] == "why"


def test_a_torn_line_or_a_nan_costs_no_other_row(read):
    first, last = jsonl({"run": 1, "metric": 5, "status": "keep"}), '{"run": 9, "metr'
    odd = jsonl({"run": 2, "metric": float("nan"), "status": "discard", "description": "NaN \ud83d"})
    log = read(first + last + odd + odd.replace("NaN,", "-Infinity,") + last)
    assert told(log) == [("keep", 5, ""), ("discard", None, "NaN ?"), ("discard", None, "NaN ?")]
    assert "line 2, line 4" in log.notes[0]


@pytest.mark.parametrize("header", ["train_loss,val_loss", "tests,ms", "elapsed,ms", "metric,score"])
def test_a_score_that_is_not_plain_is_asked_for(read, header):
    text = f"{header},status\n5,9,keep\n6,8,keep\n"
    with pytest.raises(InputError, match="--metric"):
        read(text)
    assert [one.score for one in read(text, metric=header.split(",")[1], direction="minimize").rows] == [9, 8]


@pytest.mark.parametrize("name", ["p_value", "P value", "pval", "std", "before"])
def test_a_statistic_never_becomes_the_score(read, name):
    assert read(f"{name},ms,status\n0.01,9,keep\n", direction="minimize").rows[0].score == 9
    with pytest.raises(InputError, match="--metric"):
        read(f"{name},status\n0.01,keep\n")


@pytest.mark.parametrize(
    "text",
    [
        "hits (higher is better),status\n5,keep\n",
        "hits ↑,status\n5,keep\n",
        "# metric: hits (higher is better)\nmetric,status\n5,keep\n",
    ],
)
def test_a_header_or_a_remark_can_give_the_direction(read, text):
    assert (read(text).rows[0].metric, read(text).rows[0].direction) == ("hits", "maximize")


def test_importing_again_corrects_the_direction_or_the_column_and_a_grown_log_follows(project):
    log = project.home / "log.csv"
    log.write_text("cost,hits,status,description\n7,1,keep,a\n0,2,discard,b\n")

    def imported(*options):
        done = project.json("import", str(log), *options)
        shown = [one for one in ReportData(project.campaign()).rows() if one.decision == "import"]
        return done["added"], done["corrected"], [(one.score, one.direction) for one in shown]

    assert imported() == (2, 0, [(7, "minimize"), (None, "minimize")])
    assert imported("--maximize") == (0, 2, [(7, "maximize"), (0, "maximize")])
    log.write_text(log.read_text() + "8,3,keep,c\n")
    assert imported() == (1, 0, [(7, "maximize"), (0, "maximize"), (8, "maximize")])
    assert imported("--metric", "hits", "--minimize") == (0, 3, [(1, "minimize"), (2, "minimize"), (3, "minimize")])
    assert imported()[:2] == (0, 0)
    assert len({one.id for one in project.rows("import")}) == 8


def test_nerb_rows(read):
    nerb = {"schema_version": "nerb.autoresearch_result.v1"}
    primary = {"field": "quality.test.f1", "candidate": 0.8, "lower_is_better": False}
    log = read(
        jsonl(
            nerb | {"decision": {"value": "discard", "reason": "timeout"}, "score": {}, "description": "a"},
            nerb | {"decision": {"value": "keep"}, "score": {"primary": primary}, "description": "b"},
        )
    )
    assert told(log) == [("crash", None, "a"), ("keep", 0.8, "b")]
    assert {(one.metric, one.direction) for one in log.rows} == {("quality.test.f1", "maximize")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (table(cells=CELLS[:1]), "no experiments"),
        (table().encode("utf-16"), "UTF-8"),
        ("a\tb\n1\t2\n", "status column"),
        ("metric;status\n1,234;keep\n", "Line 2.*decimals or thousands"),
        ("metric;status\n1.5;keep\n1,5;keep\n", "decimal comma"),
        ("metric\tstatus\n900 ms\tkeep\n1 s\tdiscard\n", "different units"),
        ('{\n"metric": 1,\n"status": "keep"\n}\n', "Line 1.*one object a line"),
        ('{"a":' * 100_000, "no JSON that can be read"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_numbers_survive_every_spelling():
    rng = random.Random(1)
    for _ in range(200):
        values = [round(rng.uniform(-1, 1) * 10 ** rng.randrange(8), 2) for _ in range(4)]
        marks = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'."]))
        cells = {n: f"{value:,.2f}".translate(marks) for n, value in enumerate(values, 1)}
        assert list(scores_in(cells).values()) == values
