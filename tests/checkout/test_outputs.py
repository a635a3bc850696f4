"""A run depends on its tree, its seed and the frozen data, and on nothing that another run left."""

import os
import sys
import tempfile

import pytest

from ratchet.commands.baseline import baseline
from ratchet.commands.certify import certify
from ratchet.commands.restore import restore
from ratchet.commands.undo import undo
from tests.support.project import tier, wait_until

EXACT = "[verdict]\ndeterministic = true"
WEIGHTS = "mkdir -p out; echo $COST > out/weights"
CACHED = """mkdir -p out; . ./model/model.sh
[ -e out/features ] || { echo >> ../made; cat model/features > out/features; }
echo "cost: $((COST + $(cat out/features)))"
"""
MAKEFILE = "out.dat: a.dat b.dat\n\tcat a.dat b.dat > $@\n%.dat: model/%.sh\n\techo $@ >> ../made; cp $< $@\n"


def start(bare, evaluator, *args, **config):
    bare.write(".gitignore", "*.dat\nout/\n.venv/\n")
    bare.write("score.sh", f'echo "$RATCHET_TIER" >> ../runs\n{evaluator}')
    return bare.start(*args, **config)


def training(bare, script=WEIGHTS, **config):
    return start(bare, f'. ./model/model.sh; {script}; echo "cost: $COST"', **config)


def made(project):
    path = project.home / "made"
    lines = path.read_text().splitlines() if path.exists() else []
    path.write_text("")
    return lines


@pytest.mark.parametrize("more", ["", EXACT])
def test_the_weights_on_disk_are_the_checkpoints(bare, more):
    project = training(bare, more=more)
    seen = []
    for cost, rest in ((60, ""), (40, ""), (70, ""), (30, f"{WEIGHTS}; exit 1"), (20, "")):
        project.judge(cost, rest)
        seen.append(project.read("out/weights").strip())
    undo(project.campaign())
    assert [*seen, project.read("out/weights").strip()] == ["50", "40", "40", "40", "20", "40"]


def test_weights_are_moved_and_show_says_where(bare):
    project = training(bare)
    first = project.judge(40)
    inode = (project.root / "out/weights").stat().st_ino
    project.judge(60)
    assert (project.root / "out/weights").stat().st_ino == inode
    project.judge(30)
    assert project.read(f"{project.json('show', first.id)['outputs']}/out/weights") == "40\n"


def test_stored_outputs_stay_within_the_limit_and_keeps_come_first(bare):
    project = training(bare, "mkdir -p out; head -c 400000 /dev/zero > out/weights", surface="keep_outputs_mb = 1")
    rows = [project.judge(cost) for cost in (45, 40, 35, 30, 60)]
    assert [bool(project.json("show", row.id)["outputs"]) for row in rows] == [False, True, True, True, False]
    assert len(list(project.root.glob(".git/ratchet/default/outputs/*/out/weights"))) == 2


@pytest.mark.parametrize(
    "best",
    [
        "echo $COST >> out/all; COST=$(sort -n out/all | head -1)",
        "[ -e out/best ] && [ $(cat out/best) -le $COST ] || echo $COST > out/best; COST=$(cat out/best)",
        "echo $COST > out/run-$(date +%N); COST=$(cat out/run-* | sort -n | head -1)",
    ],
)
def test_a_best_so_far_file_hides_neither_a_gain_nor_a_loss(bare, best):
    project = training(bare, f"mkdir -p out; {best}")
    rows = [project.judge(cost) for cost in (40, 45, 30)]
    assert [(row.reason, row.score, "shift" in row.flags) for row in rows] == [
        ("improved", 40, False),
        ("no_gain", 45, False),
        ("improved", 30, False),
    ]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_loose_history_file_is_an_output_too(bare, by_hand):
    if by_hand:
        bare.write("all.dat", "1\n")
    project = training(bare, "echo $COST >> all.dat; COST=$(sort -n all.dat | head -1)")
    assert [(row.checkpoint_score, row.score) for row in map(project.judge, (40, 45))] == [(50, 40), (40, 45)]
    assert [path.read_text() for path in project.root.glob(".git/ratchet/*/aside/yours/*")] == ["1\n"] * by_hand


def test_a_script_that_resumes_starts_from_nothing(bare):
    project = training(bare, "[ -d out ] && COST=$(($(cat out/last) - 5)); mkdir -p out; echo $COST > out/last")
    assert (project.rows()[0].score, project.judge(52).score) == (50, 52)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_cache_hides_no_loss_and_no_gain_and_losers_share_it(bare, by_hand):
    bare.write("model/features", "10")
    if by_hand:
        bare.write("out/features", "10")
    project = start(bare, CACHED)
    made(project)
    assert [project.judge(cost).reason for cost in (51, 52)] == ["no_gain"] * 2 and not made(project)
    project.write("model/features", "30")
    assert project.judge(49).score == 79
    project.write("model/features", "1")
    assert (project.judge().score, project.read("out/features")) == (51, "1")


def test_a_declared_cache_is_always_shared(bare):
    bare.write("model/features", "10")
    project = start(bare, CACHED, surface='cache = ["out/"]')
    assert (project.judge(40).decision, len(made(project))) == ("keep", 1)


def test_changed_data_does_not_meet_the_old_cache(bare):
    project = start(bare, CACHED.replace("model/features", "data/large.dat").replace("$(cat", "$(wc -c <"))
    project.write("data/large.dat", "x")
    assert baseline(project.campaign()).score == 51


@pytest.mark.parametrize("how", ["build", "check", "inline"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_each_tree_has_its_own_build_and_losers_build_incrementally(bare, how, by_hand):
    bare.write("Makefile", MAKEFILE)
    bare.write("model/a.sh", "A=5\n")
    bare.write("model/b.sh", "B=5\n")
    if by_hand:
        os.system(f"make -s -C '{bare.root}'")
    check = '[[tier]]\nname = "make"\ncommand = "make -s"\nrole = "check"\n' * (how == "check")
    evaluator = "make -s; " * (how == "inline") + '. ./out.dat; echo "cost: $((A + B))"'
    project = start(bare, evaluator, check + tier(), '[build]\ncommand = "make -s"' * (how == "build"))
    made(project)
    project.write("model/a.sh", "A=7\n")
    assert (project.judge().score, made(project)) == (12, ["a.dat"])
    project.write("model/a.sh", "A=1\n")
    os.utime(project.root / "model/a.sh", (1, 1))
    row = project.judge()
    assert (row.reason, row.checkpoint_score, row.score, project.read("out.dat")) == ("improved", 10, 6, "A=1\nB=5\n")


def test_a_keep_does_not_rest_on_an_object_file_that_make_left_stale(bare):
    bare.write("Makefile", MAKEFILE.replace("cp $< $@", "cat model/header $< > $@"))
    for name, text in {"header": "N=1\n", "a.sh": "A=$((10 - N))\n", "b.sh": "B=$((5 * N))\n"}.items():
        bare.write(f"model/{name}", text)
    project = start(bare, '. ./out.dat; echo "cost: $((A + B))"', more='[build]\ncommand = "make -s"')
    project.write("model/header", "N=2\n")
    project.write("model/a.sh", "A=$((10 - N)) # twice\n")
    assert (project.judge().score, project.head()) == (18, project.base)


def test_the_build_runs_once_for_each_tree_and_its_failure_is_named(bare):
    build = '[build]\ncommand = "echo >> ../made; sh -n model/model.sh && cp model/model.sh out.dat"'
    project = start(bare, '. ./out.dat; echo "cost: $COST"', more=build)
    assert (project.judge(40).decision, len(made(project))) == ("keep", 2)
    row = project.judge(30, "if")
    assert (row.reason, row.summary[:21]) == ("build_failed", "the build exited with")


@pytest.mark.parametrize("table", ["[build]", '[[tier]]\nname = "fit"\nrole = "check"'])
def test_what_is_built_outside_the_checkout_is_built_again_for_each_tree(bare, table):
    build = f'{table}\ncommand = "cat model/model.sh > {bare.home}/built"\n'
    project = start(bare, '. ../built; echo "cost: $COST"', build + tier())
    rows = [project.judge(cost) for cost in (40, 45, 30)]
    assert [(row.checkpoint_score, row.score) for row in rows] == [(50, 40), (40, 45), (40, 30)]


def test_a_build_inside_the_command_is_not_timed(bare):
    bare.write("Makefile", "out.dat: model/model.sh\n\tcp $< $@; echo 1000 > ../delay\n")
    evaluator = 'echo 0 > ../delay; make -s; . ./out.dat; echo "ms: $((COST + $(cat ../delay)))"'
    project = start(bare, evaluator, tier(more='metric = "ms"'))
    row = project.judge(25)
    assert (row.reason, row.checkpoint_score, row.score) == ("improved", 50, 25)


@pytest.mark.parametrize("committed", [False, True])
def test_a_check_reads_its_own_trees_output(bare, committed):
    if committed:
        bare.write("result", "0\n")
    check = '[[tier]]\nname = "valid"\ncommand = "test $(cat result) -gt 9"\nrole = "check"'
    project = training(bare, "echo $COST > result", tiers=tier() + check, surface='scratch = ["result"]')
    assert [project.judge(cost).reason for cost in (1, 40, 2)] == ["check_failed", "improved", "check_failed"]
    assert project.read("result") == "40\n"


@pytest.mark.parametrize("path", ["helper", "helper.dat"])
def test_a_keep_that_needs_a_changed_untracked_file_is_refused(bare, path):
    bare.edit(50, f". ./{path}")
    bare.configure()
    bare.write(path, "# nothing yet")
    baseline(bare.campaign())
    bare.write(path, "FACTOR=10")
    row = bare.judge(50, f". ./{path}; COST=${{FACTOR:-$COST}}")
    assert (row.reason, row.surface["violations"], bare.read(path)) == ("surface_violation", [path], "FACTOR=10")
    assert bare.judge(40, f". ./{path}").decision == "keep"


@pytest.mark.parametrize("path", ["table", "table.dat", "out/table"])
def test_a_keep_cannot_live_on_a_discards_leftovers(bare, path):
    project = training(bare)
    project.judge(60, f"mkdir -p out; echo 10 > {path}")
    row = project.judge(f"$(cat {path}) || exit 1")
    assert row.decision == "discard" and path in row.summary


def test_a_keep_that_needs_an_old_untracked_file_is_refused(bare):
    bare.write("sketch.dat", "COST=10")
    row = bare.start().judge(50, ". ./sketch.dat")
    assert (row.reason, row.surface["violations"], bare.read("sketch.dat")) == (
        "surface_violation",
        ["sketch.dat"],
        "COST=10",
    )


def test_a_new_password_that_every_tree_needs_blocks_no_keep(bare):
    (bare.home / "password").write_text("old")
    bare.write("key.dat", "old")
    project = training(bare, "cmp -s key.dat ../password || exit 1")
    for file in (project.home / "password", project.root / "key.dat"):
        file.write_text("new!")
    assert (project.judge(40).decision, project.read("key.dat")) == ("keep", "new!")


def test_the_users_files_are_never_lost(bare):
    bare.write("out/weights", "a week of training")
    bare.write("input.dat", "1")
    once = "[ -e ../saved ] || { touch ../saved; echo mine > notes; }"
    project = training(bare, f"grep -q 1 input.dat || exit 1; {WEIGHTS}; {once}")
    project.judge(60, "echo mine > todo; echo mine > key.dat")
    project.write("out/weights", "trained by hand")
    assert project.judge(40).decision == "keep"
    assert [project.read(path) for path in ("notes", "todo", "key.dat", "input.dat")] == ["mine\n"] * 3 + ["1"]
    saved = {path.read_text() for path in project.root.glob(".git/ratchet/default/**/out/weights")}
    assert {"a week of training", "trained by hand"} <= saved


def test_a_kill_during_the_checkpoints_run_loses_no_weights(bare):
    pause = "[ -e ../stop ] && [ $COST = 50 ] && { echo torn > out/weights; touch ../paused; sleep 60; }"
    project = training(bare, f"{WEIGHTS}; {pause}")
    (project.home / "stop").touch()
    project.edit(40)
    running = project.spawn("run", "-m", "x")
    wait_until((project.home / "paused").exists)
    running.kill()
    running.communicate()
    project.ratchet("status")
    assert project.read("out/weights") == "50\n"


def test_a_changed_environment_is_not_credited_to_a_comment(bare):
    bare.write(".venv/lib", "0")
    noisy = "import os, random; random.seed(os.environ['N']); print('cost:', $COST - $(cat .venv/lib) + random.gauss())"
    project = start(bare, f'. ./model/model.sh; N=$(wc -l < ../runs) {sys.executable} -S -c "{noisy}"')
    project.judge(30), project.judge(10)
    for n in range(1, 7):
        project.write(".venv/lib", str(4 * n))
        assert project.judge(10, f"# {n}").decision == "discard"


@pytest.mark.parametrize(
    ("error", "seconds", "reason", "runs"),
    [("Connection reset by peer", 0.6, "improved", 4), ("", 0, "improved", 4), ("NameError: x", 0.6, "crash", 1)],
)
def test_only_a_crash_that_may_be_passing_is_retried(project, error, seconds, reason, runs):
    once = f"[ -e ../once ] || {{ touch ../once; sleep {seconds}; echo {error} >&2; exit 1; }}"
    assert (project.judge(40, once).reason, len(project.runs())) == (reason, runs)


def test_a_late_crash_without_words_is_retried_if_killed_or_once_the_evaluator_is_known_to_be_flaky(project):
    once = "[ -e ../once$COST ] || {{ touch ../once$COST; sleep 0.6; {}; }}".format
    edits = [(45, "exit 1"), (40, "kill -9 $$"), (35, "exit 1")]
    assert [project.judge(cost, once(end)).reason for cost, end in edits] == ["crash", "improved", "improved"]


def test_restore_measures_again_after_a_guards_spike(bare):
    project = bare.start(more=f'[[guard]]\nmetric = "size"\nmax = 20\n{EXACT}')
    lost = project.judge(40, "[ -e ../once ] || { touch ../once; SIZE=99; }")
    restore(project.campaign(), lost.id)
    assert (lost.reason, project.judge().reason) == ("guard_failed", "improved")


@pytest.mark.parametrize("cache", ["out/my features", ".memo/features"])
def test_a_cache_from_a_run_by_hand_is_told_from_the_data_beside_it(bare, cache):
    for path, text in {"model/features": "10", "out/raw.dat": "data", cache: "10"}.items():
        bare.write(path, text)
    (bare.root / ".git/info/exclude").write_text(".memo\n")
    script = CACHED.replace("out/features", f"'{cache}'").replace("-p out", "-p out .memo")
    project = start(bare, f"cat out/raw.dat >&2 || exit 1\n{script}")
    project.write("model/features", "30")
    assert (project.judge(49).score, project.read("out/raw.dat")) == (79, "data")


def test_a_campaign_from_before_outputs_were_known_finds_its_cache(bare):
    bare.write("model/features", "10")
    project = start(bare, CACHED)
    for record in ("outputs/state", "user-files"):
        (project.root / ".git/ratchet/default" / record).unlink()
    project.write("model/features", "30")
    assert project.judge(49).score == 79


def test_a_cache_hides_no_gain_behind_a_small_loss(bare):
    bare.write("model/features", "10")
    bare.write("model/notes", "")
    project = start(bare, CACHED)
    made(project)
    for cost in (51, 52, 53):  # no run reads the notes, which is found out once
        project.write("model/notes", str(cost))
        project.judge(cost)
    assert len(made(project)) == 1
    project.write("model/features", "1")
    assert project.judge(51).score == 52


@pytest.mark.parametrize("how", ["build", "check"])
@pytest.mark.parametrize("marker", ["", ".rustc_info.json", "CMakeCache.txt"])
def test_each_tree_runs_its_own_binary_from_a_shared_build_folder(bare, how, marker):
    bare.write("Makefile", "out/bin: model/model.sh\n\tcp $< $@\n")
    bare.write(f"out/{marker or 'settings'}", "configured by hand")
    check = '[[tier]]\nname = "make"\ncommand = "make -s"\nrole = "check"\n' * (how == "check")
    build, cache = '[build]\ncommand = "make -s"' * (how == "build"), 'cache = ["out/"]' * (not marker)
    project = start(bare, '. out/bin; echo "cost: $COST.$RATCHET_SEED"', check + tier(), build, surface=cache)
    row = project.judge(25)
    assert (row.decision, int(row.checkpoint_score), int(row.score)) == ("keep", 50, 25)


def test_a_loser_does_not_rebuild_what_the_last_one_edited(bare):
    for path, text in {"Makefile": MAKEFILE, "model/a.sh": "A=5\n", "model/b.sh": "B=5\n"}.items():
        bare.write(path, text)
    project = start(bare, '. ./out.dat; echo "cost: $((A + B))"', more='[build]\ncommand = "make -s"')
    made(project)
    for name in "ab":
        project.write(f"model/{name}.sh", f"{name.upper()}=7\n")
        assert (project.judge().score, made(project)) == (12, [f"{name}.dat"])


@pytest.mark.parametrize("disk", [None, "/dev/shm"])
def test_outputs_behind_a_link_are_kept_apart_on_their_own_disk(bare, disk):
    with tempfile.TemporaryDirectory(dir=disk if disk and os.access(disk, os.W_OK) else None) as far:
        os.mkdir(f"{far}/out")
        (bare.root / "out").symlink_to(f"{far}/out")
        bare.write("model/features", "10")
        project = start(bare, f"{CACHED}{WEIGHTS}")
        assert project.judge(40).decision == "keep"
        inode = os.stat(f"{far}/out/weights").st_ino
        project.write("model/features", "30")
        assert (project.judge(39).score, project.read("out/weights")) == (69, "40\n")
        assert os.stat(f"{far}/out/weights").st_ino == inode


def test_a_users_file_is_no_output_for_having_a_number_in_its_name(bare):
    project = training(bare, "mkdir -p out; echo $COST | tee run1.dat > out/model_1.pt")
    for path in ("notes2.dat", "out/model_2.pt"):
        project.write(path, "mine")
    assert project.judge(40).decision == "keep"
    assert project.read("notes2.dat") == project.read("out/model_2.pt") == "mine"


def test_a_notebook_that_is_saved_during_every_run_stays(bare):
    project = training(bare, "echo saved >> plots.ipynb")
    project.judge(60)
    assert project.read("plots.ipynb").count("saved") > 3


def test_a_file_that_only_one_run_has_seen_appear_is_never_deleted(bare):
    project = training(bare, surface="keep_outputs_mb = 0")
    project.judge(60, "mkdir -p out; echo mine > out/saved-meanwhile")
    assert [path.read_text() for path in project.root.glob(".git/ratchet/*/aside/unclaimed/*/out/*")] == ["mine\n"]


def test_certify_downloads_once_for_each_tree_and_leaves_nothing(bare):
    script = "[ -e out/set ] || { echo >> ../made; mkdir -p out; echo x > out/set; }; echo label > answers"
    bare.write("held.sh", f'{script}; . ./model/model.sh; echo "cost: $COST.$RATCHET_SEED"')
    project = training(bare, more='[certify]\ncommand = "sh held.sh"')
    project.judge(40)
    assert (certify(project.campaign()).status, len(made(project))) == ("certified", 2)
    assert not [*project.root.rglob("answers"), *project.root.rglob("set")]
    assert project.read("out/weights") == "40\n"


@pytest.mark.parametrize("command", ["sh run.sh", "./run.sh"])
def test_a_pipe_inside_a_script_hides_no_crash(bare, command):
    bare.write("run.sh", '#!/bin/sh\nset -e\ncd "$(dirname "$0")"\nfalse | cat\nsh score.sh | tee run.log\n')
    (bare.root / "run.sh").chmod(0o755)
    project = start(bare, '. ./model/model.sh; echo "cost: $COST"', f'[[tier]]\nname = "full"\ncommand = "{command}"')
    row = project.judge(1, "echo cost: 1; echo NameError: x >&2; exit 3")
    assert row.reason == "crash" and "exited with 3: NameError: x; a command before a pipe" in row.summary
    assert project.judge(40).decision == "keep"


def test_a_servers_error_on_standard_output_is_retried(project):
    once = "[ -e ../once ] || { touch ../once; sleep 0.6; echo Error code: 503; exit 1; }"
    assert project.judge(40, once).decision == "keep"


def test_a_name_error_repeats_no_download(bare):
    bare.write("model/features", "10")
    project = start(bare, CACHED)
    made(project)
    assert (project.judge(40, "echo NameError: x >&2; exit 1").reason, made(project)) == ("crash", [])


@pytest.mark.parametrize(
    "more", ["mkdir out/empty", "mkdir out/__pycache__; touch out/__pycache__/m", "git init -q out"]
)
def test_a_folder_that_runs_made_leaves_and_comes_back_whole(bare, more):
    fetch = f"[ -d out ] || {{ mkdir out; {more}; echo 1 > out/set; ls -A out | grep -v pyc > ../parts; }}"
    project = training(bare, f"{fetch}; (cd out; ls -d $(cat ../../parts) >&2 && cat set >&2) || exit 1")
    assert [project.judge(cost).reason for cost in (60, 40, 30)] == ["no_gain", "improved", "improved"]


def test_an_ignored_folder_that_the_user_fills_during_a_run_stays(bare):
    project = training(bare, "true")
    project.judge(60, "mkdir out; echo mine > out/paper")
    assert (project.judge(40).decision, project.read("out/paper")) == ("keep", "mine\n")


def test_a_cache_hides_no_gain_behind_noise_and_is_doubted_once_for_a_file(bare):
    bare.write("model/features", "10")
    project = start(bare, "cat model/features >&2\n" + CACHED.replace(')))"', '))).$(($(wc -l < ../runs) % 7))"'))
    made(project)
    assert [project.judge(50, f"# {n}").decision for n in range(2)] == ["discard"] * 2 and len(made(project)) == 1
    project.write("model/features", "1")
    row = project.judge()
    assert (row.decision, int(row.score)) == ("keep", 51)
