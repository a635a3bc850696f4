"""The private index with its deferred entries, against what git alone makes of the same files."""

import os
import random
import subprocess

import pytest

from ratchet.checkout.files import SMALL_BYTES, Checkout
from ratchet.errors import GitError
from ratchet.git.command import GitCommand
from ratchet.git.repository import Git

NAMES = ["a", "a b", 'lib/"q', "lib/deep/x\ny", os.fsdecode(b"caf\xe9")]


def started(tmp_path, files, like=""):
    (root := tmp_path / "project").mkdir()
    git = Git(root, create="trunk", like=like)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    checkout = Checkout(git, tmp_path)
    checkout.set_index_tree(git.index.add_all())
    checkout.listing()
    return checkout


def tree_on_disk(git):
    (git.git_dir / "index").unlink()
    return git.index.add_all()


def stage_all(checkout):
    found = checkout.listing()
    return checkout.stage(found.modified + found.untracked)


@pytest.mark.parametrize(("seed", "like"), [(0, ""), (1, ""), (2, "0" * 64)])
def test_any_edits_and_moves_agree_with_git(tmp_path, seed, like):
    checkout, chance = started(tmp_path, dict.fromkeys(NAMES, b"0\n"), like), random.Random(seed)
    git, trees = checkout.git, [checkout.index_tree]
    for _ in range(40):
        for file in (git.root / name for name in chance.sample(NAMES, chance.randint(1, 2))):
            how = chance.choices(["write", "chmod", "remove", "link", "touch"], [20, 1, 1, 1, 2])[0]
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.is_symlink() or how in ("remove", "link"):
                file.unlink(missing_ok=True)
            if how == "link":
                file.symlink_to("nowhere")
            elif how == "write":
                file.write_bytes(b"%d\n" % chance.randrange(3))
            elif how != "remove":
                file.touch()
                file.chmod(file.stat().st_mode ^ 0o111 * (how == "chmod"))
        trees.append(stage_all(checkout))
        assert trees[-1] == tree_on_disk(git)
        if chance.random() < 0.1:
            checkout = Checkout(git, tmp_path)
        checkout.move(target := chance.choice(trees[-2:] * 9 + trees))
        trees.append(target)
        assert checkout.index_tree == target == tree_on_disk(git)
        assert not any(checkout.listing())


def test_an_edit_and_its_undoing_start_no_git_but_status(tmp_path, monkeypatch):
    checkout = started(tmp_path, {"lib/a": b"0\n"})
    file, start, begun = checkout.git.root / "lib/a", checkout.index_tree, []

    def turn(content):
        file.write_bytes(content)
        assert stage_all(checkout) != start
        checkout.move(start)
        assert file.read_bytes() == b"0\n"

    turn(b"1\n")
    monkeypatch.setattr(
        GitCommand, "start", lambda *args, f=GitCommand.start, **env: begun.append(args) or f(*args, **env)
    )
    turn(b"2\n")
    assert ["status" in args for args in begun] == [True]


@pytest.mark.parametrize("change", ["back", "same size and time", "mode", "folder", "large"])
def test_a_change_to_a_deferred_file_is_seen(tmp_path, change):
    checkout = started(tmp_path, {"a": b"0\n"})
    (file := checkout.git.root / "a").write_bytes(b"1\n")
    stage_all(checkout)
    seen = file.stat()
    if change == "mode":
        file.chmod(0o755)
    elif change == "folder":
        file.unlink()
        file.mkdir()
    else:
        file.write_bytes({"back": b"0\n", "large": bytes(SMALL_BYTES + 1)}.get(change, b"2\n"))
        os.utime(file, ns=(seen.st_atime_ns, seen.st_mtime_ns))
    assert Checkout(checkout.git, tmp_path).listing().modified == ["a"]


def test_a_move_does_not_overwrite_an_edit_of_a_deferred_file(tmp_path):
    checkout = started(tmp_path, {"a": b"0\n"})
    file, start = checkout.git.root / "a", checkout.index_tree
    file.write_bytes(b"1\n")
    stage_all(checkout)
    file.write_bytes(b"mine\n")
    with pytest.raises(GitError):
        checkout.move(start)
    assert file.read_bytes() == b"mine\n"


def test_attributes_that_come_later_apply_to_staging_and_to_moves(tmp_path):
    checkout = started(tmp_path, {"a": b"0\n", ".gitattributes": b""})
    git, start = checkout.git, checkout.index_tree
    (git.root / "a").write_bytes(b"1\n")
    stage_all(checkout)
    checkout.move(start)
    (git.root / ".gitattributes").write_text("a text eol=crlf\n")
    start = stage_all(checkout)
    for edit in (b"2\n", b"3\r\n", b"4\n"):
        (git.root / "a").write_bytes(edit)
        assert git.read(f"{stage_all(checkout)}:a") == edit.replace(b"\r", b"")
        checkout.move(start)
        assert (git.root / "a").read_bytes() == b"0\r\n"


def test_a_filter_that_fails_is_named(tmp_path):
    checkout = started(tmp_path, {"a": b"0\n", ".gitattributes": b"a filter=tidy\n"})
    for name, value in (("clean", "false"), ("required", "true")):
        subprocess.run(["git", "config", f"filter.tidy.{name}", value], cwd=checkout.git.root, check=True)
    (checkout.git.root / "a").write_bytes(b"1\n")
    with pytest.raises(GitError, match="tidy"):
        checkout.stage(["a"])
