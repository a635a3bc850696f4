"""The git package on awkward repositories and environments."""

import ast
import os
import random
import shutil
from pathlib import Path

import pytest

import ratchet
from ratchet import locks
from ratchet.errors import GitError
from ratchet.git.merge import ConflictError, rebase
from ratchet.git.repository import Git
from ratchet.git.values import Entry, Move


def tree_of(git, files):
    return git.overlay(
        git.make_tree({}), {path: Entry("100644", git.blob(text.encode())) for path, text in files.items()}
    )


def merged(git, *versions):
    """The merge of a base and two sides of one file, or None."""
    try:
        return git.read(rebase(git, *(git.make_tree({"f": text.encode()}) for text in versions)) + ":f").decode()
    except ConflictError:
        return None


def test_thousands_of_warnings_do_not_hang_git(bare):
    bare.commit()
    head = bare.head()
    bare.git("update-ref", "refs/tags/HEAD", head)
    git = Git(bare.root)
    assert {git.lookup("HEAD") for _ in range(4000)} == {head}
    assert {git.read("HEAD:NOTES.md") for _ in range(4000)} == {b"notes\n"}
    for _ in range(20):
        git.move(Move(f"refs/x/{n}", "HEAD") for n in range(100))
    assert git.head() == ("refs/heads/trunk", head)


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_objects_are_found_by_any_name(tmp_path, algorithm):
    git = Git(tmp_path, create="trunk", like="0" * (40 if algorithm == "sha1" else 64))
    name = os.fsdecode(b"caf\xe9 blob 1")
    tree = git.make_tree({name: b"\xff\n", "empty": b""})
    assert len(tree) == (40 if algorithm == "sha1" else 64)
    assert (git.read(f"{tree}:{name}"), git.read(f"{tree}:empty"), git.size(f"{tree}:{name}")) == (b"\xff\n", b"", 2)
    assert list(git.entries(tree)) == [name, "empty"]
    assert [git.lookup(absent) for absent in ("", "a b", f"{tree}\n{tree}", "1" * len(tree))] == [""] * 4
    with pytest.raises(GitError, match="no object"):
        git.read(f"{tree}:other")
    assert git.lookup(tree) == tree


def test_a_git_that_died_is_an_error_and_the_next_question_is_answered(bare):
    bare.commit()
    git = Git(bare.root)
    with pytest.raises(GitError, match="upstream"):
        git.lookup("@{upstream}")
    assert git.lookup("HEAD") == bare.head()


def test_a_hooks_variables_do_not_point_git_elsewhere(bare, tmp_path, monkeypatch):
    bare.commit()
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    git = Git(bare.root)
    assert git.read("HEAD:NOTES.md") == b"notes\n" and "NOTES.md" in git.index.tracked()
    assert git.files(tree_of(git, {"a/b": "c"})) == ["a/b"] and git.index.uncommitted() == {}


def test_a_removed_checkout_is_not_confused_with_the_current_folder(bare, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    git = Git(gone, create="trunk")
    shutil.rmtree(gone)
    monkeypatch.chdir(bare.root)
    with pytest.raises(GitError):
        git.index.add_all()


@pytest.mark.parametrize(("version", "message"), [("2.33.0", "needs git 2.33.1 or later"), (None, "not on the PATH")])
def test_an_old_or_absent_git_is_named(bare, tmp_path, version, message):
    (folder := tmp_path / "bin").mkdir()
    if version:
        (folder / "git").write_text(f"#!/bin/sh\necho git version {version}\n")
        (folder / "git").chmod(0o755)
    bare.env = {name: value for name, value in bare.env.items() if not name.startswith("GIT_")} | {"PATH": str(folder)}
    assert message in bare.ratchet("status", code=2)


@pytest.mark.parametrize("clean", ["tr a-z A-Z", "cat; echo $$"])
def test_a_file_that_a_filter_keeps_dirty_is_diagnosed(bare, clean):
    bare.write(".gitattributes", "NOTES.md filter=tidy\n")
    bare.commit()
    bare.git("config", "filter.tidy.clean", clean)
    os.utime(bare.root / "NOTES.md", (0, 0))
    said = bare.ratchet("init", "--metric", "cost", "--minimize", "--edit", "model/", "--", "sh", "score.sh", code=2)
    assert "NOTES.md changed even in a fresh checkout" in said and "`tidy`" in said


def test_a_filter_that_came_after_the_baseline_is_not_taken_for_a_violation(bare):
    bare.write(".gitattributes", "NOTES.md filter=tidy\n")
    bare.start()
    bare.git("config", "filter.tidy.clean", "tr a-z A-Z")
    os.utime(bare.root / "NOTES.md", (0, 0))
    assert "clean filter `tidy`" in bare.ratchet("baseline", code=2)
    bare.edit(40)
    assert "clean filter `tidy`" in bare.ratchet("run", "-m", "an idea", code=2)
    bare.git("add", "--renormalize", "NOTES.md")
    bare.git("commit", "-m", "Filter the notes")
    bare.edit(50)
    bare.ratchet("baseline")
    assert bare.judge(40).decision == "keep"


def test_an_edit_to_a_filtered_file_is_not_blamed_on_the_filter(bare):
    bare.write(".gitattributes", "NOTES.md filter=tidy\n")
    bare.git("config", "filter.tidy.clean", "tr a-z A-Z")
    bare.commit()
    bare.write("NOTES.md", "edited\n")
    said = bare.ratchet("init", "--metric", "cost", "--minimize", "--edit", "model/", "--", "sh", "score.sh", code=2)
    assert "NOTES.md is not committed" in said


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ({"keep": ""}, {"keep": "", "x": "file"}, {"keep": "", "x/y": "inside"}),
        ({"x/a": "a"}, {"x": "file"}, {"x/a": "a", "x/b": "new"}),
        ({"f": "a\nb\n"}, {"f": "a\nb"}, {"f": "a\nb\nc\n"}),
        ({"f": "a\nb\n"}, {"f": "a\nB"}, {"f": "a\nb\nc\n"}),
        ({"f": "\0a\nb\nc\n"}, {"f": "\0A\nb\nc\n"}, {"f": "\0a\nb\nC\n"}),
    ],
)
def test_a_merge_that_would_lose_a_file_or_join_lines_is_a_conflict(bare, base, ours, theirs):
    git = Git(bare.root)
    base, *sides = (tree_of(git, files) for files in (base, ours, theirs))
    for order in (sides, sides[::-1]):
        with pytest.raises(ConflictError):
            rebase(git, base, *order)


def test_a_folder_may_become_a_file_beside_other_changes(bare):
    git = Git(bare.root)
    trees = [tree_of(git, files) for files in ({"x/a": "a"}, {"x": "file"}, {"x/a": "a", "y": "new"})]
    assert git.files(rebase(git, *trees)) == ["x", "y"]


def test_settings_merge_unless_both_sides_change_the_same_one(bare):
    git, draw = Git(bare.root), random.Random(0)
    for _ in range(25):
        ours, theirs = ({n: draw.choice("12") for n in draw.sample(range(6), draw.randint(1, 3))} for _ in "ab")
        end = draw.choice(["\n", "\r\n"])
        *versions, both = (
            "".join(f"knob{n} = {values.get(n, 0)}{end}" for n in range(6))
            for values in ({}, ours, theirs, ours | theirs)
        )
        assert merged(git, *versions) == (both if ours | theirs == theirs | ours else None)


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    path = locks.checkout_lock(tmp_path)
    with locks.exclusive(path) as first, locks.exclusive(path, wait=False) as second:
        assert (first, second) == (True, False)
    with locks.exclusive(path, wait=False) as third:
        assert third


def test_no_code_outside_the_git_package_runs_git():
    """Import-linter keeps GitPython inside. This finds the two other ways: our own command, and a subprocess."""
    package, found = Path(ratchet.__file__).parent, []
    for file in (file for file in package.rglob("*.py") if file.parent != package / "git"):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Attribute(attr="_command", value=owner) if ast.unparse(owner) != "self":
                    found.append(f"{file}:{node.lineno}")
                case ast.List(elts=[ast.Constant("git"), _, *_]) | ast.Tuple(elts=[ast.Constant("git"), _, *_]):
                    found.append(f"{file}:{node.lineno}")
    assert found == []


def test_no_other_package_spells_a_git_command():
    """import-linter keeps GitPython inside the package, but cannot see a subprocess or a private attribute."""
    package, found = Path(ratchet.__file__).parent, []
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())) if path.parent != package / "git" else ():
            is_argv = isinstance(node, ast.List | ast.Tuple) and len(node.elts) > 1
            if is_argv and getattr(node.elts[0], "value", None) == "git":
                found.append(f"{path.name}:{node.lineno}")
            if isinstance(node, ast.Attribute) and node.attr == "_command" and ast.unparse(node.value) != "self":
                found.append(f"{path.name}:{node.lineno}")
    assert not found
