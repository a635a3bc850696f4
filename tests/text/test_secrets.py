"""What leaves the machine holds no secret. Every key here is made up, and is put together so that no scanner trips."""

import copy
import shutil
import tomllib

import pytest

from ratchet.commands import share
from ratchet.commands.accept import accept
from ratchet.commands.resume import resume
from ratchet.errors import RatchetError
from ratchet.text.redact import Scrubber
from ratchet.text.secrets import Secrets, known_secrets
from tests.support.team import clone

BODY = "Zq7" + "kP2xW9mB4vN8cR1tY6uH3jL5sD0fG2aE7"


@pytest.mark.parametrize(
    "text",
    [
        f"use ghp_{BODY} here",
        f"+key = 'sk-ant-api03-{BODY[:20]}'",
        f"HF=hf_{BODY[:20]}",
        f"Authorization: Bearer {BODY[:14]}",
        f'password = "{BODY[:8]}"',
        f"postgres://me:{BODY[:8]}@db/x",
        f"x {BODY} y",
        f"-----BEGIN RSA {'PRIVATE'} KEY-----\n+{BODY[:10]}\n+more",
    ],
)
def test_a_key_that_no_variable_holds_is_found_by_its_form(text):
    assert BODY[:8] not in Secrets({}).remove(text)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens = 4096; tokenizer = AutoTokenizer.from_pretrained('Qwen/Qwen2.5-Coder-32B-Instruct')",
        "api_key = os.environ['OPENAI_API_KEY']; weights=ResNet50_Weights.IMAGENET1K_V2",
        "password = read(); connect(password=os.getenv('P'), passwd=None); second_pass=True; if password==x: pass",
        "FAILED test_password: the hash differs",
        "Ratchet-Tree: 4b825dc642cb6eb9a060e54bf8d69288fbee4904",
        "tokens_per_second: 1.2345678901e-05 on claude-3-5-sonnet-20241022",
    ],
)
def test_ordinary_code_and_ids_stay(text):
    assert Secrets({}).remove(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "PGPASSWORD=rose psql",
        "mysql --password rose -h db",
        "host=db password=rose user=me",
        "Server=db;Pwd=rose;",
        "https://db/x?user=me&password=rose&ssl=1",
        "{'user': 'me', 'password': 'a rose garden'}",
        "db:\n  password: rose\n  port: 1",
        "postgres://me:rose@db/x",
    ],
)
def test_a_plain_word_is_a_password_by_its_place(text, tmp_path):
    assert "rose" not in Secrets({}).remove(text) + Scrubber(tmp_path).text(text)


def test_a_plain_password_of_the_environment_is_in_no_row_or_log(bare):
    bare.env |= {"DB_PW": "madeupword", "DB": "host=db password=madeupother", "URL": "db://me:madeup%40third@db"}
    project = bare.start()
    project.edit(40, "echo $DB_PW madeupother madeup@third")
    project.ratchet("run", "-m", "try")
    stored = [path.read_text() for path in project.root.glob(".autoresearch/**/*.*")]
    assert sum("$DB_PW $DB $URL" in text for text in stored) >= 1 and "madeup" not in "".join(stored)


def test_variables_and_env_files_are_known_by_name_or_by_look(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "os.environ", {"HOOK": f"https://example.invalid/{BODY}", "SORT_KEY": "latency", "SHA": "a1" * 20}
    )
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/.env.local").write_bytes(b'\xef\xbb\xbfexport DB="hunter2hunter2"\r\nMODEL=gpt-4o-mini\r\n')
    known = known_secrets(tmp_path, ["sub/.env.local"])
    assert known == {f"https://example.invalid/{BODY}": "$HOOK", BODY: "$HOOK", "hunter2hunter2": "$DB"}


def test_nothing_that_leaves_the_machine_holds_a_secret(bare):
    bare.write(".gitignore", "*.dat\n.env\n")
    bare.write("conf/.env", "SERVICE=madeup1service2\n")
    bare.edit(50, "cat conf/.env; echo $ALERT_URL")
    bare.env["ALERT_URL"] = "https://example.invalid/madeup1hook2345678"
    project = bare.start()
    project.edit(40, "cat conf/.env; echo $ALERT_URL")
    project.ratchet("run", "-m", "call it with sk-madeup1message23456")
    project.edit(45, "# hf_madeup1pasted23456")
    project.ratchet("run", "-m", "pasted", code=1)
    project.write("stray.txt", "madeup words\n")
    project.ratchet("reset")
    del project.env["ALERT_URL"]
    project.git("init", "-q", "--bare", "../remote")
    project.ratchet("share", "push", "../remote")
    sent = project.git("-C", "../remote", "log", "--all", "-p") + project.git("log", "--format=%B")
    sent += "".join(project.ratchet("report", form) for form in ("--html", "--csv", "--tsv", "--markdown"))
    assert "madeup" not in sent and "call it with [secret]" in sent and "COST=45" in sent


def test_codex_is_told_the_names_of_the_variables_and_none_of_their_values(project):
    file = project.home / "codex/config.toml"
    file.parent.mkdir()
    file.write_text('model = "mine" # keep this\n')
    project.env |= {"CODEX_HOME": str(file.parent), "JUDGE_KEY": BODY}
    for _ in range(2):
        project.ratchet("mcp", "--register", "codex")
    (server,) = tomllib.loads(file.read_text())["mcp_servers"].values()
    assert server["env_vars"].count("JUDGE_KEY") == server["env_vars"].count("CUDA_VISIBLE_DEVICES") == 1
    assert "# keep this" in file.read_text() and BODY not in file.read_text()


def test_shared_rows_that_hold_a_secret_are_replaced_with_their_history(project):
    project.judge(40, description="connect with madeupwords")
    project.git("init", "-q", "--bare", "../remote")
    project.ratchet("share", "push", "../remote")
    project.env["DB_PASSWORD"] = "madeupwords"
    project.ratchet("share", "push", "../remote")
    first = project.git("-C", "../remote", "log", "--all")
    project.ratchet("share", "push", "../remote")
    assert "connect with $DB_PASSWORD" in first and "madeup" not in first
    assert project.git("-C", "../remote", "log", "--all") == first


def test_an_edit_with_a_key_in_it_is_not_committed(project, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "madeup-words-only")
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    for key in ("madeup-words-only", "hf_madeup1pasted23456", "AKIA" + "MADEUP1234567890"):
        row = project.judge(40, f"# {key}\n")
        assert (row.reason, project.head()) == ("surface_violation", project.base)
        assert "model/model.sh holds" in row.summary and key not in row.summary
        assert key in project.read("model/model.sh")
    assert project.judge(40, f"# postgres hf_model_llama3_8b_instruct {project.base}\n").decision == "keep"
    project.write("secrets.env", "SERVICE=madeup1service234567\n")
    with pytest.raises(RatchetError, match=r"secrets.env holds the value of \$SERVICE"):
        accept(project.campaign(), "a stray file")


def test_replaced_rows_cost_no_colleague_a_row_and_can_be_fetched(project, monkeypatch):
    remote = str(project.home / "remote")
    project.judge(40, description="connect with madeupwords")
    project.git("init", "-q", "--bare", remote)
    share.push(project.campaign(), remote)
    share.fetch((reader := clone(project, "reader")).campaign().ledger, remote)
    twin = copy.copy(project)
    twin.root = shutil.copytree(project.root, project.home / "twin")
    theirs = twin.judge(60, description="only in the copy")
    share.push(twin.campaign(), remote)

    monkeypatch.setenv("DB_PASSWORD", "madeupwords")
    with pytest.raises(RatchetError, match="ratchet resume"):
        share.push(project.campaign(), remote)
    resume(project.campaign(), remote)
    ref, count = share.push(project.campaign(), remote)
    assert share.fetch(reader.campaign().ledger, remote) == {ref: count}
    sent = reader.git("log", ref)
    assert theirs.id in sent and "madeup" not in sent


def test_a_key_from_an_ignored_folder_stays_out_of_the_commit_message(bare):
    bare.write(".gitignore", "*.dat\nconf/\n")
    bare.write("conf/credentials.json", '{"service": {"user": "me", "api_key": "madeup1json23456"}}')
    project = bare.start()
    project.judge(40, description="Use madeup1json23456")
    assert project.git("log", "-1", "--format=%s") == "Use $api_key"
