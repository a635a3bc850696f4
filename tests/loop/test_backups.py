"""Nothing that an agent does in its checkout costs the user a file or a ref."""

import errno
import os
import shutil
import subprocess

import pytest

from ratchet.config.loop import Loop
from ratchet.errors import RatchetError
from ratchet.loop import git_guard
from ratchet.loop.engine import Options, run_loop
from ratchet.loop.put_back import drop_stale_locks
from ratchet.measure import sandbox
from ratchet.proposers import nesting
from tests.support.project import wait_until
from tests.support.scripted_agent import cost, play, reasons

sandboxed = pytest.mark.skipif(not sandbox.works(), reason="needs bubblewrap")
FILES = {"thesis.md": "work", ".env": "A=1", ".venv/pyvenv.cfg": "home", "old/w.dat": "w" * 9000, "data/large.dat": "d"}
FILES |= {f"plots/{n}.txt": str(n) for n in range(300)}
DAMAGE = [
    "git clean -qffdx",
    "git stash -qu",
    "rm -rf old/ plots .venv/* .env data/large.dat; echo file > plots",
    "for f in thesis.md .env old/w.dat plots/299.txt data/large.dat .venv/pyvenv.cfg; do (echo x > $f); done",
]


def furnished(bare, top="sandbox = false"):
    bare.write(".gitignore", "*.dat\n.env\n.venv/\n*.log\n")
    bare.configure(top=top)
    for path, text in FILES.items():
        bare.write(path, text)
    (bare.root / ".venv/python").symlink_to("/bin/sh")
    (bare.root / "empty").mkdir()
    bare.ratchet("baseline")
    return bare


def is_whole(project):
    others = (project.root / ".venv/python").is_symlink() and (project.root / "empty").is_dir()
    return others and {path: project.read(path) for path in FILES} == FILES


@pytest.mark.parametrize("top", ["sandbox = false", pytest.param("", marks=sandboxed)])
@pytest.mark.parametrize("worktrees", [False, True])
def test_the_files_outlast_an_agents_commands_and_its_edit_is_judged(bare, monkeypatch, top, worktrees):
    monkeypatch.setattr("ratchet.loop.backups.DEAR_BYTES", 5000)
    project = furnished(bare, top)
    calls = project.home / "calls"
    cases = "".join(f"{n}) {damage};;\n" for n, damage in enumerate(DAMAGE, 1))
    script = (
        f"echo >> {calls}; n=$(wc -l < {calls}); case $((n)) in\n{cases}esac; echo COST=$((50 - n)) > model/model.sh"
    )
    run_loop(project.campaign(), Loop(agent=script, iterations=4), options=Options(worktrees=worktrees))
    last = "fingerprint_mismatch" if worktrees and top else "improved"  # it wrote to frozen data through a link
    assert is_whole(project) and reasons(project) == ["improved"] * 3 + [last]
    assert not list(project.root.glob(".git/ratchet/*/spares"))


@pytest.mark.parametrize(
    ("top", "then", "links"),
    [
        ("sandbox = false", "true", True),
        ("sandbox = false", "git init -q", False),
        pytest.param("", "git init -q; git add -A", True, marks=sandboxed),
    ],
)
def test_the_campaign_outlasts_the_removal_of_the_git_folder(bare, monkeypatch, top, then, links):
    def across_disks(*args, **options):
        raise OSError(errno.EXDEV, "another disk")

    monkeypatch.setenv("XDG_CACHE_HOME", str(bare.home / "cache"))
    monkeypatch.setattr("os.link", os.link if links else across_disks)
    project = bare.start(top=top)
    project.git("branch", "mine")
    play(project, cost(45), f"rm -rf .git; {then}; {cost(40)}", f"rm -rf .git; {cost(30)}")
    assert reasons(project) == ["improved"] * 3 and project.git("rev-parse", "mine") == project.base
    assert not project.git("status", "--porcelain") and not list(project.home.glob("cache/ratchet/git/*"))
    project.git("fsck")
    assert project.judge(20).decision == "keep"


def test_the_git_folder_is_mirrored_again_after_the_cache_was_emptied(bare, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bare.home / "cache"))
    project = bare.start(top="sandbox = false")
    play(project, f"rm -rf ../cache/ratchet/git; {cost(45)}", f"rm -rf .git; {cost(40)}")
    assert reasons(project) == ["improved"] * 2


def test_a_large_git_folder_does_not_fill_a_home_on_another_disk(bare, monkeypatch):
    def across_disks(*args, **options):
        raise OSError(errno.EXDEV, "another disk")

    monkeypatch.setenv("XDG_CACHE_HOME", str(bare.home / "cache"))
    monkeypatch.setattr("os.link", across_disks)
    monkeypatch.setattr(git_guard, "MAX_COPY_BYTES", 5 << 20)
    for name in ("lfs/objects/a", "objects/pack/a", "objects/pack/b", "objects/pack/c"):
        bare.write(f".git/{name}", bytes(2 << 20))
    (guard := git_guard.GitGuard(bare.root, "")).take()
    large = [file.parent.name for file in guard.backup.rglob("?") if file.is_file()]
    assert large == ["pack"] * 2 and (guard.backup / "HEAD").exists()


def test_what_an_agent_wrote_over_a_file_is_kept_too(bare):
    project = furnished(bare)
    play(project, "echo theirs > thesis.md")
    assert [path.read_text() for path in project.root.glob(".git/ratchet/*/aside/*/thesis.md")] == ["theirs\n"]


def test_the_checkpoints_weights_outlast_a_clean(bare):
    bare.edit(50, "echo $COST > weights.dat")
    project = bare.start(top="sandbox = false")
    play(project, "git clean -qfdx")
    assert project.read("weights.dat") == "50\n"


def test_an_ignored_file_in_the_surface_is_the_users_and_a_kept_one_is_not(bare):
    bare.write("model/old.dat", "weights")
    project = bare.start(top="sandbox = false")
    play(project, f"echo 1 > model/new; {cost(40)}", f"rm model/old.dat; echo 2 > model/new; {cost(30)}")
    assert (project.read("model/old.dat"), project.read("model/new")) == ("weights", "2\n")


def test_an_agents_own_log_and_state_go_on_growing(bare):
    project = furnished(bare)
    project.write("agent.log", "0\n")
    play(project, *["echo 1 >> agent.log; echo 1 >> count.dat"] * 3)
    assert (project.read("agent.log"), project.read("count.dat")) == ("0\n1\n1\n1\n", "1\n1\n1\n")
    assert not project.rows("reset")


def test_frozen_data_that_a_candidate_overwrites_is_put_back(bare):
    project = furnished(bare)
    play(project, "echo 'COST=1; echo x > data/large.dat' > model/model.sh", cost(40))
    assert is_whole(project) and reasons(project) == ["surface_violation", "improved"]


def test_after_a_kill_the_next_loop_brings_the_files_back(bare):
    project = furnished(bare)
    process = project.spawn("loop", "--agent", "git clean -qfdx; echo new > .env; touch ../waiting; sleep 60")
    wait_until((project.home / "waiting").exists)
    process.kill()
    process.communicate()
    play(project, cost(40))
    (earlier,) = project.root.glob(".git/ratchet/*/aside/*/.env")
    earlier.replace(project.root / ".env")
    assert is_whole(project) and reasons(project) == ["killed", "improved"]


def test_without_room_for_the_copies_no_agent_is_called(bare, monkeypatch):
    project = furnished(bare)
    monkeypatch.setattr("ratchet.checkout.copies._clone", lambda *_: False)
    monkeypatch.setattr("ratchet.checkout.copies.SPARE_DISK", 16_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 0))
    with pytest.raises(RatchetError, match=r"no room.*old"):
        play(project, "touch ../called")
    assert not (project.home / "called").exists()


@pytest.mark.parametrize("worktrees", [False, True])
def test_other_branches_tags_and_stashes_are_put_back(project, worktrees):
    project.git("branch", "main")
    project.git("branch", "idea")
    project.git("tag", "v1")
    project.edit(7)
    project.git("stash", "-m", "half done")
    refs = "refs/heads/idea", "refs/heads/main", "refs/tags"
    before = project.git("for-each-ref", *refs), project.git("stash", "list")
    antics = f"git branch -D idea; git tag -d v1; git stash clear; git switch main; {cost(1)}; git commit -am mine"
    run_loop(project.campaign(), Loop(agent=antics, iterations=1), options=Options(worktrees=worktrees))
    assert project.git("for-each-ref", *refs) == before[0]
    (commit,) = project.rows("reset")[0].details["also_saved"]
    assert project.git("stash", "list") == before[1] and project.git("log", "-1", "--format=%s", commit) == "mine"


def test_a_persons_commits_in_another_worktree_stand(project):
    project.git("worktree", "add", "-q", "-b", "feature", "../other")
    play(project, "cd ../other; git commit -q --allow-empty -m theirs; git switch -q --detach")
    assert project.git("log", "-1", "--format=%s", "feature") == "theirs"


def test_the_lock_of_a_live_git_is_waited_for(project, monkeypatch):
    monkeypatch.setattr("ratchet.loop.put_back.LOCK_WAIT", 0.05)
    campaign, go = project.campaign(), project.home / "go"
    campaign.notify = lambda text: go.touch() if "Waiting" in text else pytest.fail(text)
    project.edit(7)
    editor = f"while [ ! -e {go} ]; do sleep 0.02; done; echo mine >"
    with subprocess.Popen(["git", "commit", "-qa"], cwd=project.root, env=os.environ | {"GIT_EDITOR": editor}) as git:
        try:
            wait_until((project.root / ".git/index.lock").exists)
            drop_stale_locks(campaign.git, campaign.state, campaign.notify)
        finally:
            go.touch()
    assert git.returncode == 0


@sandboxed
def test_where_codex_cannot_nest_our_sandbox_takes_over_its_limits(project, monkeypatch):
    monkeypatch.setattr(nesting, "can_nest", lambda _prefix: False)
    monkeypatch.setattr("tempfile.gettempdir", lambda: "/nowhere")
    (project.home / "codex").write_text(f"touch ../outside .git/inside; {cost(40)}; echo $3")
    run_loop(project.campaign(), Loop(agent="sh ../codex exec --sandbox workspace-write", iterations=1))
    assert project.rows("keep")[0].description == "danger-full-access"
    assert not ((project.home / "outside").exists() or (project.root / ".git/inside").exists())
