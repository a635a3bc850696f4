"""What runs keep outside the checkout belongs to one tree too, unless it came from the network."""

import http.server
import subprocess
import sys
import threading

import pytest

from ratchet.executors.outside_caches import TRACER
from ratchet.measure import sandbox
from tests.checkout.test_outputs import made, start
from tests.support.project import tier

pytestmark = pytest.mark.skipif(not sandbox.works(), reason="needs bubblewrap")

SCORE = '. ./model/model.sh; set -e; {}; features=$(cat "$FILE"); echo "cost: $((COST + features))"'
MAKE = 'echo >> ../made; mkdir -p "${FILE%/*}"; cat model/features > "$FILE"'
BY_FILE, BY_FOLDER = f'[ -e "$FILE" ] || {{ {MAKE}; }}', f'[ -d "${{FILE%/*}}" ] || {{ {MAKE}; }}'


@pytest.mark.parametrize(
    ("place", "check", "by_hand"),
    [
        (".cache/lab/features", BY_FILE, True),
        (".cache/lab/features", BY_FOLDER, True),
        (".cache/features", BY_FILE, True),
        ("work/features", BY_FILE, False),
    ],
)
def test_a_cache_outside_hides_no_loss_and_no_gain(bare, monkeypatch, place, check, by_hand):
    monkeypatch.setenv("HOME", str(bare.home))
    bare.write("model/features", "10")
    (file := bare.home / place).parent.mkdir(parents=True)
    if by_hand:
        file.write_text("99")
    project = start(bare, f'FILE="{file}"; ' + SCORE.format(check))
    made(project)
    assert project.judge(51).score == 61 and not made(project)
    project.write("model/features", "30")
    assert (project.judge(49).score, project.git("status", "--porcelain")) == (79, "")
    project.write("model/features", "1")
    row = project.judge()
    assert (row.decision, row.checkpoint_score, row.score) == ("keep", 60, 51)
    assert file.read_text() == ("99" if by_hand else "10")


@pytest.fixture
def server():
    fetched = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"data")

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", fetched
        server.shutdown()


def test_a_download_beside_a_cache_is_fetched_once(bare, server):
    (url, fetched), folder = server, bare.home / "cache"
    fetch = f"import urllib.request as u; u.urlretrieve('{url}', '{folder}/data')"
    get = f'[ -e {folder}/data ] || {sys.executable} -I -c "{fetch}"; cat {folder}/data >&2; '
    folder.mkdir()
    bare.write("model/features", "10")
    project = start(bare, f"FILE={folder}/features; " + SCORE.format(get + BY_FILE))
    project.write("model/features", "30")
    scores = [project.judge(cost).score for cost in (49, 40)]
    assert (scores, len(fetched)) == ([79, 50], 1)


def test_a_file_that_a_run_adds_beside_a_loose_cache_arrives(bare):
    bare.write("model/features", "10")
    project = start(bare, f"FILE={bare.home}/features; " + SCORE.format(BY_FILE))
    assert project.judge(60, "echo said > ../new.log").score == 70
    assert (project.home / "new.log").read_text() == "said\n"


def test_a_cache_that_a_worker_made_stays_out_of_git_status(bare):
    bare.write("model/features", "10")
    project = start(bare, f"FILE={bare.home}/cache/features; " + SCORE.format(BY_FILE))
    project.git("clean", "-fdx", ".ratchet-outside")
    project.env["XDG_CACHE_HOME"] = str(bare.home / "elsewhere")
    project.ratchet("loop", "--workers", "2", "--iterations", "1", "--agent", "echo 5 > model/features; echo idea")
    assert ([row.score for row in project.rows("keep")], project.git("status", "--porcelain")) == ([55], "")


def test_a_cache_outside_that_the_config_names_is_shared(bare):
    bare.write("model/features", "10")
    script = f"FILE={bare.home}/cache/features; " + SCORE.format(BY_FILE)
    project = start(bare, script).start(surface=f'cache = ["{bare.home}/cache/"]')
    made(project)
    assert (project.judge(40).decision, made(project)) == ("keep", [])


def test_a_script_that_builds_elsewhere_runs_again_for_each_tree(bare):
    bare.write("fit.sh", "cat model/model.sh > ../built")
    check = '[[tier]]\nname = "fit"\nrole = "check"\ncommand = "sh fit.sh"\n'
    project = start(bare, '. ../built; echo "cost: $COST"', check + tier())
    rows = [project.judge(cost) for cost in (40, 45, 30)]
    assert [(row.checkpoint_score, row.score) for row in rows] == [(50, 40), (40, 45), (40, 30)]


def test_results_that_a_viewer_reads_stay_where_they_are(bare):
    (results := bare.home / "results").mkdir()
    write = f'cat {results}/* >&2; echo "$COST" > {results}/run-$(wc -l < ../serial); echo >> ../serial'
    (bare.home / "serial").write_text("")
    project = start(bare, f'. ./model/model.sh; {write}; echo "cost: $COST"')
    project.judge(60)
    assert "60\n" in [file.read_text() for file in results.iterdir()]


def test_results_beside_a_cache_arrive(bare):
    bare.write("model/features", "10")
    project = start(bare, f"FILE={bare.home}/work/features; " + SCORE.format(BY_FILE))
    project.write("model/features", "30")
    assert project.judge(60, "echo said > ../work/new.log").score == 90
    assert (project.home / "work/new.log").read_text() == "said\n"


def test_a_probe_does_not_overwrite_the_users_best_weights(bare):
    (best := bare.home / "cache").mkdir()
    (best / "score").write_text("30")
    (best / "weights").write_text("mine" * 2000)
    better = 'if [ "$COST" -lt "$(cat ../cache/score || echo 99)" ]; then'
    save = "echo $COST > ../cache/score; echo $COST > ../cache/weights; fi"
    start(bare, f'. ./model/model.sh; set -e; {better} {save}; echo "cost: $COST"').judge(40)
    assert (best / "weights").read_text() == "mine" * 2000


def test_paid_answers_stay_shared_though_the_evaluator_outlasts_a_failed_call(bare, server):
    url, fetched = server
    (file := bare.home / "cache/answers").parent.mkdir()
    ask = f"import urllib.request as u; u.urlopen('{url}'); print(1)"
    answer = f'[ -s {file} ] || {sys.executable} -I -c "{ask}" > {file}; right=$(grep -c 1 {file})'
    project = start(bare, f'. ./model/model.sh; {answer}; echo "cost: $((COST + 100 * (1 - right)))"')
    assert ([project.judge(cost).score for cost in (40, 30)], len(fetched)) == ([40, 30], 1)


@pytest.mark.parametrize("save", ["echo $COST > $W.new; mv $W.new $W", "rm -f $W; echo $COST > $W"])
def test_a_file_beside_a_cache_can_be_replaced(bare, save):
    bare.write("model/features", "10")
    project = start(bare, f"FILE={bare.home}/work/features W=../work/weights; " + SCORE.format(f"{BY_FILE}; {save}"))
    project.write("model/features", "30")
    assert (project.judge(49).score, (project.home / "work/weights").read_text()) == (79, "49\n")


@pytest.mark.parametrize(("command", "said"), [("./plain", ""), ("./absent", "not found")])
def test_the_tracer_starts_a_command_as_the_sandbox_does(tmp_path, command, said):
    (tmp_path / "plain").write_text("echo cost: 1")
    (tmp_path / "plain").chmod(0o755)
    without = f"import os, runpy; del os.pidfd_open; runpy.run_path({str(TRACER)!r}, run_name='__main__')"
    argv = [sys.executable, "-c", without, "report", command]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == ((127, b"") if said else (0, b"cost: 1\n"))
    assert said in done.stderr.decode()
