"""A run of a fixed time is not held to a score from a quieter moment."""

import pytest

# The load takes steps away, as an edit's SLOW does, and each step lost adds to the cost.
TRAINING = """\
. ./model/model.sh
load=$(head -1 ../loads); [ $(wc -l < ../loads) = 1 ] || sed -i 1d ../loads
echo $load > ../load; echo run >> ../runs
steps=$((100 / load / ${SLOW:-1}))
echo '{"step": 0, "value": 9}' >> $RATCHET_PROGRESS; sleep 0.15
echo '{"step": '$steps', "value": 1}' >> $RATCHET_PROGRESS; sleep 0.06
echo "cost: $((COST + 100 - steps))"
"""


@pytest.mark.parametrize(
    ("loads", "edit", "reason", "runs"),
    [("3\n", "", "improved", None), ("3\n1\n", "", "improved", None), ("1\n", "SLOW=3", "no_gain", 1)],
    ids=["lasting", "passing", "the edit's own"],
)
def test_fewer_steps_count_against_an_edit_only_under_the_same_load(bare, monkeypatch, loads, edit, reason, runs):
    monkeypatch.setattr("ratchet.measure.load.Load.mean", property(lambda _: float((bare.home / "load").read_text())))
    bare.write("score.sh", TRAINING)
    (bare.home / "loads").write_text("1\n")
    project = bare.start()
    (project.home / "loads").write_text(loads)
    row = project.judge(40, edit)
    assert row.reason == reason and (len(project.runs()) == runs if runs else row.gain.estimate == 10)
