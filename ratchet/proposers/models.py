"""Ask a model behind an OpenAI-compatible endpoint for an edit, with no agent program."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ratchet.config.loop import Endpoint, Loop
from ratchet.errors import ConfigError, named
from ratchet.git.repository import Git
from ratchet.kit.chat import content_of, without_reasoning
from ratchet.proposers import search_replace
from ratchet.proposers.agents import with_failure
from ratchet.proposers.base import Proposal, Request, billed
from ratchet.proposers.model_shares import ranked
from ratchet.proposers.search_replace import BadReplyError
from ratchet.proposers.transcript import split_lesson
from ratchet.rules.regions import stays_inside
from ratchet.rules.surfaces import Surfaces
from ratchet.value_type import value_type

MAX_FILES_BYTES = 1 << 20
OPENAI = "https://api.openai.com/v1"


def endpoints_of(loop: Loop) -> dict[str, Endpoint]:
    """OPENAI_API_KEY goes only to the address that it belongs with, and a key only to the address beside its name."""
    usual, endpoints = os.environ.get("OPENAI_BASE_URL") or OPENAI, {}
    for model in loop.models:
        own = loop.endpoint.get(model, Endpoint())
        url = (own.base_url or loop.base_url or usual).rstrip("/").removesuffix("/chat/completions")
        key_env = own.key_env or (None if own.base_url else loop.key_env)
        if not key_env and url == usual.rstrip("/") and (url == OPENAI or os.environ.get("OPENAI_API_KEY")):
            key_env = "OPENAI_API_KEY"
        if not re.match(r"https?://[^/\s]", url):
            raise ConfigError(f"The base URL of {model} must start with http:// or https://.")
        if key_env and not os.environ.get(key_env):
            variable = key_env if key_env.isupper() and key_env.isidentifier() else "The variable that `key_env` names"
            raise ConfigError(
                f"{variable} is not set. Export the key for {model} in it, give the model's --base-url, "
                "or name the --agent that is to use it."
            )
        if loop.max_cost and not own.usd_per_million:
            raise ConfigError(
                f"A limit in dollars needs the price of {model}. Give `usd_per_million = [IN, OUT]` under "
                f'[loop.endpoint."{model}"], or use --max-tokens.'
            )
        endpoints[model] = replace(own, base_url=url, key_env=key_env)
    return endpoints


@value_type()
class Models:
    endpoints: dict[str, Endpoint]
    surfaces: Surfaces

    def ask(self, request: Request, role: str, prompt: str) -> Proposal:
        """A model whose service is down passes its turn on."""
        files = self._editable_files(request.root) if role != "secretary" else {}
        prompt = "\n".join(["## The editable files", *map(_fenced, files.items()), prompt]) if files else prompt
        calls = []
        for model in ranked(list(self.endpoints), request.history(), request.seed):
            if role == "editor":
                said = self._edit(request, model, f"{prompt}\n{search_replace.FORMAT}\n", files)
            else:
                said = self._call(request, model, [{"role": "user", "content": prompt}])
            calls.append(replace(said, model=model, error=said.error and f"{model}: {said.error}"))
            if not said.error or said.fault != "rate_limit":
                break
        return billed(calls[-1], calls)

    def _edit(self, request: Request, model: str, prompt: str, files: dict[str, str]) -> Proposal:
        """Two bad replies leave the files as they were. That is a turn with nothing new, and no reason to wait."""
        messages, calls, flaw = [{"role": "user", "content": prompt}], [], ""
        for _ in range(2):
            calls.append(said := self._call(request, model, messages))
            if said.error:
                return billed(said, calls)
            try:
                edits, prose = search_replace.parse(said.description)
                self._write(request.root, search_replace.apply(edits, files), files)
                prose, lesson = split_lesson(prose)
                return billed(replace(said, description=prose.strip().rpartition("\n")[2], lesson=lesson), calls)
            except BadReplyError as error:
                flaw = str(error)
            messages += [
                {"role": "assistant", "content": said.description or "(nothing)"},
                {"role": "user", "content": f"Nothing was applied: {flaw}. Send all of your edits again."},
            ]
        return billed(Proposal(description=f"No usable edit from {model}: {flaw}"), calls)

    def _call(self, request: Request, model: str, messages: list[dict[str, str]]) -> Proposal:
        """The whole reply is the description."""
        endpoint = self.endpoints[model]
        script, url = str(Path(__file__).with_name("post_json.py")), f"{endpoint.base_url}/chat/completions"
        # Ollama ignores the cap's newer name in silence, where OpenAI refuses the older.
        for cap in ("max_tokens", "max_completion_tokens")["max_tokens" in endpoint.omit :]:
            body = {"model": model, "messages": messages, cap: endpoint.max_reply_tokens}
            body = {name: value for name, value in body.items() if name not in endpoint.omit}
            output = request.launch((sys.executable, "-IS", script, url, endpoint.key_env or ""), json.dumps(body), {})
            if not output.stderr.startswith("HTTP 400"):
                break
        if output.exit_code != 0:
            return with_failure(Proposal(error=output.stderr.strip()), output)
        try:
            reply = json.loads(output.stdout)
            return replace(_bill(reply.get("usage"), endpoint), description=without_reasoning(content_of(reply) or ""))
        except (ValueError, LookupError, TypeError, AttributeError):  # some gateways send their errors with a 200
            return with_failure(Proposal(error=f"It sent no chat completion: {output.stdout[:300]}"), output)

    def _editable_files(self, root: Path) -> dict[str, str]:
        """Only what git tracks, so that no stray file of the user's leaves the machine."""
        files, size = {}, 0
        for path in Git(root).index.tracked():
            if self.surfaces.role(path) == "editable" and (root / path).is_file() and not (root / path).is_symlink():
                with (root / path).open("rb") as file:
                    content = file.read(MAX_FILES_BYTES + 1)
                if b"\0" not in content:
                    files[path], size = content.decode(errors="surrogateescape"), size + len(content)
            if size > MAX_FILES_BYTES:
                largest = named(sorted(files, key=lambda one: -len(files[one]))[:3])
                raise ConfigError(
                    f"The editable files are over 1 MB ({largest}), and a model is sent all of them. "
                    "Narrow `editable`, or use an --agent."
                )
        return files

    def _write(self, root: Path, changed: dict[str, str], files: dict[str, str]) -> None:
        contents = {path: _encoded(text) for path, text in changed.items()}
        for path, content in contents.items():
            if path not in files and not self._may_create(root, path):
                raise BadReplyError(f"{path} is no editable file")
            if path in self.surfaces.marked and not stays_inside(_encoded(files[path]), content):
                raise BadReplyError(f"in {path}, only lines between the EVOLVE-BLOCK marks may change")
        for path, content in contents.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)

    def _may_create(self, root: Path, path: str) -> bool:
        """This process writes outside the sandbox, so the path must be just what it seems."""
        target, parts = root.resolve() / path, path.lower().split("/")
        if not path.isprintable() or {"", ".", "..", ".git"} & set(parts) or max(map(len, parts)) > 200:
            return False
        is_free = not os.path.lexists(target) and not any(map(os.path.isfile, target.parents))
        return is_free and target.resolve() == target and self.surfaces.role(path, tracked=False) == "editable"


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        raise BadReplyError("the new text is not valid Unicode") from None


def _fenced(file: tuple[str, str]) -> str:
    path, text = file[0], _encoded(file[1]).decode(errors="replace").replace("\r\n", "\n").rstrip("\n")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{path}\n{fence}\n{text}\n{fence}\n"


def _bill(usage: Any, endpoint: Endpoint) -> Proposal:
    """Some services count thinking only in the total, and some state the cost."""
    counts = {key: n for key, n in (usage or {}).items() if type(n) in (int, float) and 0 <= n < 1e15}
    if "prompt_tokens" not in counts:
        return Proposal()
    sent = counts["prompt_tokens"]
    received = max(counts.get("completion_tokens", 0), counts.get("total_tokens", 0) - sent)
    price = endpoint.usd_per_million
    cost = (sent * price[0] + received * price[1]) / 1e6 if price else counts.get("cost")
    return Proposal(cost_usd=cost, tokens=int(sent + received))
