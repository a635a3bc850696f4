"""What runs keep outside the checkout belongs to one tree too, unless it came from the network."""

import http.server
import sys
import threading

import pytest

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


def test_a_download_beside_a_cache_is_fetched_once(bare):
    fetched = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"data")

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, folder = f"http://127.0.0.1:{server.server_port}/", bare.home / "cache"
        fetch = f"import urllib.request as u; u.urlretrieve('{url}', '{folder}/data')"
        get = f'[ -e {folder}/data ] || {sys.executable} -I -c "{fetch}"; cat {folder}/data >&2; '
        folder.mkdir()
        bare.write("model/features", "10")
        project = start(bare, f"FILE={folder}/features; " + SCORE.format(get + BY_FILE))
        project.write("model/features", "30")
        scores = [project.judge(cost).score for cost in (49, 40)]
        server.shutdown()
    assert (scores, len(fetched)) == ([79, 50], 1)


def test_a_file_that_a_run_adds_beside_a_loose_cache_arrives(bare):
    bare.write("model/features", "10")
    project = start(bare, f"FILE={bare.home}/features; " + SCORE.format(BY_FILE))
    assert project.judge(60, "echo said > ../new.log").score == 70
    assert (project.home / "new.log").read_text() == "said\n"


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
