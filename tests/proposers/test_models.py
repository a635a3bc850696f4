import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ratchet.config.loop import Endpoint, Loop
from ratchet.errors import ConfigError
from ratchet.proposers.base import Attempt
from ratchet.proposers.model_shares import ranked
from ratchet.proposers.models import Models, endpoints_of
from ratchet.proposers.search_replace import BadReplyError, apply, parse


def block(old, new, path="model/model.sh"):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "key": self.headers["Authorization"]})
        reply = 503 if request["model"] == "down" else self.server.replies.pop(0)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Retry-After", "0")
        self.end_headers()
        usage = {"prompt_tokens": 900, "completion_tokens": 100}
        self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}], "usage": usage}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_proposes_with_one_retry_and_a_limit_uses_no_turn(project, server):
    project.write("model/model.sh", "# EVOLVE-BLOCK-START\nCOST=50\n# EVOLVE-BLOCK-END\nSIZE=10\n")
    project.start(more='[loop]\nbackoff = 0\nahead = 0\n[loop.endpoint."m:1"]\nusd_per_million = [1, 10]')
    project.env["OPENAI_API_KEY"] = "meant-for-another-address"
    good = "<think>Hm.</think>" + block("COST=50", "COST=40") + "Lesson: less is less\nLower the cost."
    server.replies = [429, block("SIZE=10", "SIZE=1"), good, "I refuse.", block("COST=7", "COST=1")]
    project.ratchet("loop", "--model", "m:1", "--base-url", server.url, "--iterations", "2")
    keep, nothing = project.rows("keep", "discard")
    assert (keep.score, keep.description, keep.details["lesson"]) == (40, "Lower the cost.", "less is less")
    assert (keep.details["model"], keep.details["tokens"], keep.details["cost_usd"]) == ("m:1", 2000, 0.0038)
    assert (nothing.reason, nothing.details["tokens"]) == ("no_change", 2000)
    assert "matches in 0 places" in nothing.description
    assert [row.reason for row in project.rows("error")] == ["rate_limit"]
    first, retry = server.requests[1:3]
    assert "COST=50" in first["messages"][0]["content"] and "tracked data" not in json.dumps(first)
    assert "EVOLVE-BLOCK marks" in retry["messages"][-1]["content"]
    assert {request["key"] for request in server.requests} == {None}


def test_the_cap_on_a_reply_goes_by_its_older_name_unless_that_is_refused(project, server):
    server.replies = [400, block("COST=50", "COST=40")]
    project.ratchet("loop", "--model", "m", "--base-url", server.url, "--iterations", "1")
    caps = [{name: value for name, value in sent.items() if name.startswith("max")} for sent in server.requests]
    assert caps == [{"max_tokens": 8192}, {"max_completion_tokens": 8192}] and project.rows("keep")


def test_a_model_that_is_down_passes_its_turn_and_a_bad_key_stops_the_loop(project, server):
    project.start(more="[loop]\nahead = 0")
    project.env["MY_KEY"], server.replies = "secret", [block("COST=50", "COST=40"), 401]
    models = "--model", "down", "--model", "up", "--base-url", server.url, "--key-env", "MY_KEY"
    project.ratchet("loop", *models, "--iterations", "5", code=1)
    rows = project.rows("keep", "error")
    assert [(row.reason, row.details["model"]) for row in rows] == [("improved", "up"), ("login_failed", "up")]
    assert {request["key"] for request in server.requests} == {"Bearer secret"}


def test_a_key_goes_only_to_its_own_address(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    loop = Loop(model=("a", "b"), key_env="OPENAI_API_KEY", endpoint={"b": Endpoint("http://127.0.0.1:2/v1")})
    assert [endpoint.key_env for endpoint in endpoints_of(loop).values()] == ["OPENAI_API_KEY", None]
    with pytest.raises(ConfigError, match="price of a"):
        endpoints_of(Loop(model="a", max_cost=1))


@pytest.mark.parametrize("path", ["../x", "{home}/x", "model/.git/x", "model/link/x", "model/model.sh/x", "score.sh"])
def test_a_model_writes_only_editable_files(project, path):
    models = Models({}, project.start().campaign().pin.surfaces)
    (project.root / "model/link").symlink_to(project.home)
    with pytest.raises(BadReplyError, match="no editable file"):
        models._write(project.root, {"model/new": "", path.format(home=project.home): "text"}, {})
    assert not (project.root / "model/new").exists()


@pytest.mark.parametrize(
    ("reply", "changed"),
    [
        (block("x = 1", "x = 2", "a.py"), {"a.py": "x = 2\r\ny = 1\r\ny = 1\r\n"}),
        (block("x = 1 ", "x = 2", "Here is my idea:").replace("\n", "\r\n"), {"a.py": "x = 2\r\ny = 1\r\ny = 1\r\n"}),
        (block("z", "w", "**File: `b c.py`**\n```python") + block("w", "v", ""), {"b c.py": "v"}),
        (block("z", "0.1", "Lower the rate to 0.1"), {"b c.py": "0.1"}),
        (block("", "new", "./d/e.py"), {"d/e.py": "new\n"}),
    ],
)
def test_edits_as_models_write_them(reply, changed):
    assert apply(parse(reply)[0], {"a.py": "x = 1\r\ny = 1\r\ny = 1\r\n", "b c.py": "z"}) == changed


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (block("y", "z", "a"), "in 2 places"),
        (block("x", "z", "a")[:-10], "cut off"),
        (block("", "z", "a"), "does not exist yet"),
        (block("x", "x", "a"), "change nothing"),
        (block("x", "z", "other.py"), "none of the editable files"),
    ],
)
def test_a_bad_reply_is_told_why(reply, said):
    with pytest.raises(BadReplyError, match=said):
        apply(parse(reply)[0], {"a": "x\ny\ny\n", "b": ""})


def test_models_share_turns_by_gain_per_dollar():
    def shares(**models):
        history = [
            Attempt("", "", "", None, None, None, {}, {}, model, float(n % every == 0), cost, 1)
            for n in range(1, 31)
            for model, (every, cost) in models.items()
        ]
        return Counter(ranked(list(models), history, seed)[0] for seed in range(300))

    assert 250 < shares(cheap=(6, 0.01), dear=(3, 0.2))["cheap"] < 297
    assert shares(idle=(99, 0.1), able=(2, 0.2))["able"] > 250
