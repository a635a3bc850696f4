import csv
import gzip
import io
import json
import random

import pytest

from ratchet.config.schema import Split
from ratchet.errors import InputError
from ratchet.held_out import readers
from ratchet.held_out.leakage import refuse_overlap


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Write files, make a split of each top-level name, and return the refusal or None."""
    monkeypatch.chdir(tmp_path)

    def run(contents, **options):
        splits, files = {}, {}
        for name, content in contents.items():
            path = tmp_path / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            top = name.split("/")[0]
            split = top.split(".")[0]
            splits[split] = Split((top,), **options.get(split, {}))
            files.setdefault(split, []).append(path)
        try:
            refuse_overlap(splits, files)
        except InputError as error:
            return str(error)
        return None

    return run


DEV = {"dev.csv": "id,text,score\n1,one fish,0.5\n2,two fish,2\n"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.csv", "\ufeffscore,id,text\r\n2,2,two fish\r\n9,9,nine\r\n"),
        ("test.CSV", "Export of fish\n\nID; Text ;Score;\n;;;\n2;two  fish;2.00;\n9;nine;9;\n"),
        ("test.csv", "sep=|\nid|text|score\n2|two fish|2e+00\n"),
        ("test.csv", ",id,text,score\n0,2,two fish,2\n"),
        ("test.csv", "2,two fish,2\n9,nine,9\n"),
        ("test.csv", "id,text\n2,two fish\n"),
        ("test.csv", "A,B,C\nscore,text,id\n2,two fish,2\n"),
        ("test.csv", "out,in,\nscore,text,id\n2,two fish,2\n"),
        ("test.csv", "score,text,id\npoints,words,count\n2,two fish,2\n"),
        ("test.jsonl", '{"number": 2, "words": "two fish", "points": 2}\n'),
        ("test.csv", 'id,text,score,note\n2,"two\r\nfish",2,new\n'),
        ("test.tsv", 'id\ttext\tscore\n8\t"an open quote\t1\n2\ttwo fish\t2\n'),
        ("test.jsonl", '\n{"text": "two fish", "score": 2.0, "id": 2}\r\n'),
        ("test.jsonl", '{"score": NaN}\n{"text": "two fish", "score": 2, "id": 2}'),
        ("test.jsonl", '[{"id": 2, "text": "two fish", "score": 2}]'),
        ("test.json", '[\n {"id": 9},\n {"id": 2, "text": "two fish", "score": 2}\n]'),
        ("test.json", '{"version": 1, "data": [{"id": 2, "text": "two fish", "score": 2}]}'),
        ("test.json", '{"id": [9, 2], "text": ["nine", "two fish"], "score": [9, 2]}'),
        ("test.json", '{"classes": ["a", "b"], "data": [{"id": 2, "text": "two fish", "score": 2}]}'),
        ("test.jsonl", '{"id": 9}\n\ufeff{"id": 2, "text": "two fish", "score": 2}\n'),
        ("test.jsonl", '[9, "nine", 9]\n[2, "two fish", 2]\n'),
        ("test.jsonl.gz", gzip.compress(b'{"id": 2, "text": "two fish", "score": 2}\n', mtime=0)),
    ],
)
def test_the_way_a_record_is_saved_hides_nothing(check, name, content):
    said = check({**DEV, name: content})
    assert "`dev` and `test` share 1 record:" in said
    assert "dev.csv:3" in said and "two fish" in said


@pytest.mark.parametrize(
    "content",
    ["id,text,score\n3,red fish,1\n", "score,text,id\n1,one fish,0.5\n", "id,text,score\n\n,,\nid,text,score\n"],
)
def test_a_shared_header_or_swapped_values_are_no_overlap(check, content):
    assert check({**DEV, "test.csv": content}) is None


@pytest.mark.parametrize(("name", "content"), [("test.csv", "text\n{}\n"), ("test.jsonl", '{{"text": "{}"}}\n')])
def test_a_line_of_text_matches_a_record_of_one_field(check, name, content):
    assert "share 1 record" in check({"dev.txt": "one fish\ntwo fish\n", name: content.format("two fish")})
    assert check({"dev.txt": "one fish\ntwo fish\n", name: content.format("red fish")}) is None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("text,mass,label\nwords,kg,class",) * 2,
        ("in,in,out\ntext,mass,label",) * 2,
        (",,out\ntext,mass,label",) * 2,
        ("a,a,b\nmean,std,mean",) * 2,
        ("dev,2020,v1\ntext,mass,label", "test,2021,v2\ntext,mass,label"),
        ("in,,out\ntext,mass,label", "text,mass,label"),
    ],
)
def test_two_header_rows_are_no_overlap_and_hide_none(check, one, other):
    files = {"dev.csv": f"{one}\none,1,x\ntwo,2,y\n", "test.csv": f"{other}\nthree,3,y\n"}
    assert check(files) is None
    assert "share 1 record:\n  dev.csv:3" in check({**files, "test.csv": files["test.csv"] + "one,1,x\n"})


@pytest.mark.parametrize("dev", ["one,eins\ntwo,zwei\n", "two,zwei\nsix,sechs\n", "two,two\nsix,sechs\n"])
def test_tables_of_text_without_a_header_lose_no_row(check, dev):
    assert "share 1 record" in check({"dev.csv": dev, "test.csv": "ten,zehn\ntwo,zwei\ntwo,two\n"})


def test_a_key_is_found_in_the_second_header_row(check):
    files = {"dev.csv": "A,B\ntext,id\none,7\n", "test.jsonl": '{"id": 7, "text": "other"}'}
    assert "key `id`" in check(files, test={"key": "id"})


@pytest.mark.parametrize("first", ["one,NA", "one,", "one,1"])
def test_a_first_record_is_not_taken_for_a_header(check, first):
    assert "share 1 record" in check({"dev.csv": f"a,b\n{first}\nx,2\n", "test.csv": f"a,b\n{first}\ny,3\n"})


def test_a_record_with_only_rare_fields_is_still_compared(check):
    usual = "".join(f'{{"a": {n}}}\n' for n in range(readers.HEAD))
    assert "rare" in check({"dev.jsonl": usual + '{"b": "rare"}', "test.jsonl": '{"a": -1}\n{"b": "rare"}'})


@pytest.mark.parametrize(("one", "other", "same"), [("1.1", "1.10", False), ("1.10", "1.10", True), ("7", "7.0", True)])
def test_an_id_is_no_decimal(check, one, other, same):
    files = {"dev.csv": f"id,text\n{one},a\n", "test.csv": f"id,text\n{other},b\n"}
    assert bool(check(files, test={"key": "id"})) is same


def test_repeats_inside_one_split_are_no_overlap(check):
    assert check({"dev.txt": "a\na\n\n", "test.txt": "b\n\nb\n"}) is None


def test_every_pair_of_splits_is_compared(check):
    assert "`train` and `test`" in check({"train.txt": "a\nb\n", "dev.txt": "c\n", "test.en": "b\r\n"})


def test_short_records_may_recur_but_long_ones_may_not(check):
    files = {"dev.txt": "Yes.\nA long line of dialogue.\n", "test.txt": "Yes.\nAnother long line.\n"}
    assert "min_length" in check(files)
    assert check(files, test={"min_length": 10}) is None
    files["test.txt"] += "A long line of dialogue."
    assert "share 1 record" in check(files, test={"min_length": 10})


def test_a_key_catches_an_edited_record_and_shows_only_the_key(check):
    files = {"dev.jsonl": '{"id": 7, "text": "secret"}\n', "test.csv": "ID,text\n7,hidden\n"}
    assert check(files) is None
    said = check(files, dev={"key": "id"})
    assert "key `id`" in said and "secret" not in said and "hidden" not in said


def test_a_group_binds_only_the_split_that_declares_it(check):
    line = '{{"text": "{}", "meta": {{"source": "{}"}}}}\n'.format
    files = {"train.jsonl": line("a", "x"), "dev.jsonl": line("b", "x"), "test.jsonl": line("c", "y")}
    assert check(files, test={"group": "meta.source"}) is None
    assert "group `meta.source`" in check({**files, "test.jsonl": line("c", "x")}, test={"group": "meta.source"})


@pytest.mark.parametrize(
    ("one", "other", "suffix"), [(b"\0\1\2", b"\0\1\2", "png"), ("# A\nb\n", "\ufeff# A\r\nb\r\n", "md")]
)
def test_a_renamed_file_in_a_folder_is_found(check, one, other, suffix):
    said = check({f"dev/a.{suffix}": one, f"test/b.{suffix}": other})
    assert f"dev/a.{suffix} and test/b.{suffix}" in said


def test_files_in_folders_may_share_lines_and_housekeeping(check):
    files = {"dev/a.py": "import os\na\n", "test/b.py": "import os\nb\n", "dev/.gitignore": "*", "test/.gitignore": "*"}
    assert check({**files, "dev/__init__.py": "", "test/__init__.py": ""}) is None


def test_min_length_does_not_excuse_a_copied_document(check):
    poem = "so much\ndepends\nupon\n"
    assert "same content" in check({"dev/a.txt": poem, "test/b.txt": poem}, test={"min_length": 10})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("test.jsonl", '{"a": 1}\n{"a": \n', "test.jsonl:2 is not JSON"),
        ("test.json", '[{"a": 1},\n{"a": 2}', "test.json:2 is not JSON"),
        ("test.csv", 'a,b\n1,"open\n2,3\n', "quotes"),
        ("test.txt", "café".encode("utf-16"), "not UTF-8"),
        ("test.jsonl", '{"a":' * 200 + "1" + "}" * 200, "nested"),
        ("test.jsonl", '{"a":' * 100_000, "nested"),
        ("test.jsonl.gz", b"plain", "cannot be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(check, name, content, cause):
    assert cause in check({**DEV, name: content})


def test_a_missing_key_field_is_refused(check):
    assert "has no field `uid`" in check({**DEV, "test.csv": "id\n5\n"}, dev={"key": "uid"})


def test_an_endless_record_is_refused(check, monkeypatch):
    monkeypatch.setattr(readers, "LONGEST", 1 << 20)
    assert "over 1 MB" in check({"dev.txt": "a", "test.txt": "x" * (2 << 20)})


@pytest.mark.parametrize("seed", range(20))
def test_an_array_reads_the_same_wherever_its_chunks_end(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    kinds = [1.5e30, -12345, 'a "], b', None, True, {"a": [1, {"b": "\n"}]}, []]
    values = rng.choices(kinds, k=30)
    path = tmp_path / "a.json"
    path.write_text(json.dumps(values, indent=rng.choice([None, 1])))
    monkeypatch.setattr(readers, "CHUNK", rng.randint(1, 40))
    assert [record for _, record in readers.read_records(path)] == values


@pytest.mark.parametrize("seed", range(40))
def test_a_table_reads_back_whatever_its_separator(tmp_path, seed):
    rng = random.Random(seed)
    names = ["id", "text", "label"][: rng.randint(2, 3)]
    cells = ["plain", "a, b", "c; d; e", 'say "no"', "two\nlines", "x|y", "é"]
    rows = [{name: rng.choice(cells) for name in names} for _ in range(rng.randint(1, 80))]
    text = io.StringIO()
    writer = csv.DictWriter(text, names, delimiter=rng.choice(",;\t|"))
    writer.writeheader()
    writer.writerows(rows)
    (tmp_path / "a.csv").write_text(text.getvalue(), encoding="utf-8-sig")
    assert [record for _, record in readers.read_records(tmp_path / "a.csv")][1:] == rows


def test_long_integers_keep_every_digit(check):
    files = {"dev.jsonl": f'{{"id": {2**70}}}', "test.jsonl": f'{{"id": {2**70 + 1}}}'}
    assert check(files) is None
    assert "share 1 record" in check({"dev.jsonl": files["dev.jsonl"], "test.csv": f"id\n{2**70}\n"})


@pytest.mark.parametrize("text", ['"two fish"', '"two" fish', 'two fish"'])
def test_quotes_as_plain_text_hide_nothing(check, text):
    rows = f'id\ttext\n1\t"open\n2\t{text}\n3\tshut"\n'
    assert "share 1 record" in check({"dev.tsv": rows, "test.jsonl": json.dumps({"id": 2, "text": text})})


@pytest.mark.parametrize("cell", ["if a:\n\treturn 1", "name\tage\nann\t3\nbob\t4", "a table:\nx\ty"])
@pytest.mark.parametrize("options", [{}, {"key": "text"}])
def test_a_quoted_cell_with_tabs_is_one_cell_even_if_its_lines_look_like_rows(check, cell, options):
    table = f'id\ttext\n1\t"{cell}"\n2\tplain\n'
    files = {"dev.tsv": table, "test.jsonl": json.dumps({"id": 1, "text": cell})}
    said = check(files, test=options)
    assert "share 1 " in said and "dev.tsv:2" in said
    assert check({**files, "test.jsonl": json.dumps({"id": 1, "text": cell + "!"})}, test=options) is None
