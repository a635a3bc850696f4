"""Find secrets in text: the values of this machine's variables and env files, and whatever looks like a key."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

MASK = "[secret]"
MAX_FILE_BYTES = 1 << 20
MAX_LISTED = 10_000  # entries of one folder

ENV_FILE = re.compile(
    r"(?:^|/)(?:[^/]*\.env|\.env[.-][^/]*|\.envrc|\.?(?:secrets?|credentials)(?:\.(?:sh|txt|json|toml|ya?ml))?)$"
)
_PASSWORD_NAME = r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:^|_)(?:PASS|PW)(?:_|$)|(?<!OLD)(?<=.)PWD"
_KEY_NAME = r"KEY|TOKEN(?!S|IZ)|COOKIE|AUTH(?!OR)|WEBHOOK|(?:^|_)(?:PAT|DSN)(?:_|$)"
_ASSIGNMENT = (
    r"""(?m)(?:^|[{,])[ \t]*(?:export[ \t]+)?"?([\w.-]+)"?[ \t]*[=:][ \t]*"""
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s{]\S*))"""
)
# Sixteen letters and digits in a row, of both kinds, as no name of a model or a version has. Or a UUID.
_RANDOM = r"(?<![^\W_])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_GIT_ID = r"[\da-f]{40}|[\da-f]{64}"
_MIXED_WORD = r"(?<![\w-])(?![\da-f]+\b)(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{12}"
_URL_PASSWORD = r"://[^/\s:@]{0,200}:([^/\s@]{1,200})@"
# A plain word is a password only by its place: `password=word`, `'password': 'word'` or `--password word`.
_GIVEN_PASSWORD = (
    r"""(?i)((?:passw(?:or)?d|passphrase|(?<=[_;])pwd)(?:=|["']?(?: = |: ?)(?=["'])|: (?=\S+$))["']?"""
    r"""|--passw(?:or)?d ["']?)((?<=")[^"\n$]{1,200}(?=")|(?<=')[^'\n$]{1,200}(?=')"""
    r"""|(?!\[secret|(?:none|true|false|null|str)\b|[\w.]+[(\[]|-)[^\s"'$=;&,(){}]{1,200})"""
)

_NAMED = r"(?:api[_-]?key|_key|token|secret|passw(?:or)?d|pwd|bearer|authorization)\w{0,20}"
_WORD = r"[\w+/=.-]"
# Text with none of these is not shown to the detector, which takes a fifth of a second to load.
_SUSPECT = (
    r"(?<![\w+-])(?![\da-f]+(?![\w+-]))(?=[\w+-]{0,100}\d)(?=[\w+-]{0,100}[A-Za-z])[\w+-]{20,}"
    rf"""|(?i:{_NAMED})["']?\]?(?:\s?[=:]+\s?["']|(?:\s?[=:]\s?| ){_WORD}{{12}})|://[^/\s:@]{{0,200}}:[^/\s@]{{1,200}}@"""
)
# What detect-secrets has no rule for: newer prefixes, values without quotes, and the body of a private key.
_PREFIXED = r"\b((?:sk-|hf_|gsk_|xai-|r8_|pplx-|nvapi-|AIza|github_pat_)(?=[\w-]{0,100}[A-Z\d])[\w-]{16,})"
_FORMS = (
    _PREFIXED,
    rf"""(?i:{_NAMED})["']?\]?(?:\s?[=:]\s?| )["']?"""
    r"((?=[\w+/=-]{0,100}\d)(?=[\w+/=-]{0,100}[A-Za-z])[\w+/=-]{12,})",
    _URL_PASSWORD,
)
_PRIVATE_KEY = r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[\s\S]*?(?:-----END [A-Z\d ]{1,50}-----|\Z)"


@functools.lru_cache(4096)
def _secrets_in(name: str, value: str, in_file: bool) -> tuple[str, ...]:
    if len(value) < 6:
        return ()
    plain = len(value) < 16 and not any(map(str.isdigit, value))  # SORT_KEY=latency
    named = re.search(_PASSWORD_NAME, name.upper()) or (not plain and re.search(_KEY_NAME, name.upper()))
    if not named and (value.startswith(("/", "~", ".")) or re.fullmatch(_GIT_ID, value)) and not in_file:
        return ()
    likely = in_file and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s/.-]{8,}", value)
    parts = re.findall(_URL_PASSWORD, value) + [found[1] for found in _given_passwords(value)]
    parts += [unquote(part) for part in parts if "%" in part]
    if not (named or likely or parts or re.search(_RANDOM, value)):
        return ()
    # A client may print only the last part of a webhook's address.
    parts += [
        part for part in re.split(r"[/?&=\s]", value) if re.search(_RANDOM, part) and not re.fullmatch(_GIT_ID, part)
    ]
    return value, *(part for part in parts if len(part) >= 6)


def known_secrets(root: Path, paths: Iterable[str] = ()) -> dict[str, str]:
    """Each with its name, the longest first. Env files are read at the root, among `paths` and in their folders."""
    settings = [(name, value, False) for name, value in os.environ.items()]
    paths = set(paths)
    for folder in ["", *(path for path in paths if path.endswith("/"))]:
        with suppress(OSError), os.scandir(root / folder) as entries:
            paths.update(folder + entry.name for entry in islice(entries, MAX_LISTED))
    for file in (root / path for path in paths if ("env" in path or "cre" in path) and ENV_FILE.search(path)):
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                found = re.findall(_ASSIGNMENT, file.read_text(encoding="utf-8-sig", errors="replace"))
                settings += [(name, "".join(value), True) for name, *value in found]
    secrets = {secret: f"${setting[0]}" for setting in settings for secret in _secrets_in(*setting)}
    return dict(sorted(secrets.items(), key=lambda pair: -len(pair[0])))


def _given_passwords(text: str) -> list[tuple[str, str]]:
    lower = text.lower()
    return re.findall(_GIVEN_PASSWORD, text, re.MULTILINE) if "pass" in lower or "pwd" in lower else []


def without_passwords(text: str) -> str:
    """Only in its place, since elsewhere the same word is no secret."""
    return re.sub(_GIVEN_PASSWORD, rf"\1{MASK}", text, flags=re.MULTILINE) if _given_passwords(text) else text


def may_hold_key(text: str) -> bool:
    return bool(re.search(_MIXED_WORD, text))


class Secrets:
    """For what leaves the machine. Nothing is verified, so the network is never used."""

    def __init__(self, known: Mapping[str, str]) -> None:
        self._known, self._short = known, functools.lru_cache(4096)(self._remove)  # rows repeat most of their texts

    def remove(self, text: str) -> str:
        return self._short(text) if len(text) < 500 else self._remove(text)

    def _remove(self, text: str) -> str:
        text = self._without_known(text)
        if "PRIVATE KEY" in text:
            text = re.sub(_PRIVATE_KEY, MASK, text)
        found: set[str] = set()
        end = 0
        for suspect in re.finditer(_SUSPECT, text):
            if suspect.end() + 100 > end:
                start, end = max(suspect.start() - 100, 0), min(suspect.end(), suspect.start() + 4000) + 400
                found.update(_detect(text[start:end]))
        for secret in sorted(found - {MASK}, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return without_passwords(text)

    def remove_in(self, value: Any) -> Any:
        """In JSON. The names of items and metrics may well look random, and must stay apart."""
        if isinstance(value, dict):
            return {self._without_known(key): self.remove_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.remove_in, value))
        return self.remove(value) if isinstance(value, str) and len(value) >= 6 else value

    def certain_in(self, text: str) -> dict[str, str]:
        """Each with what to call it. Code is refused for these, so a word that only looks random is not one."""
        found = {
            secret: f"the value of {name}"
            for secret, name in self._known.items()
            if len(secret) >= 12 and secret in text
            if re.search(_RANDOM, secret) or re.search(f"{_PASSWORD_NAME}|{_KEY_NAME}", name[1:].upper())
        }
        for key in re.findall(_PRIVATE_KEY, text):
            if body := re.search(r"[A-Za-z\d+/]{40,}", key):
                found.setdefault(body[0], "a private key")
        for line in text.splitlines():
            if len(line) < 2000 and re.search(_RANDOM, line):
                keys = [one[0].strip() for pattern in _detectors()[0] for one in pattern.finditer(line)]
                for key in (*keys, *re.findall(_PREFIXED, line)):
                    if re.search(_RANDOM, key):
                        found.setdefault(key, "what looks like an API key")
        return found

    def _without_known(self, text: str) -> str:
        for secret, name in self._known.items():
            text = text.replace(secret, name)
        return text


def _detect(text: str) -> Iterator[str]:
    patterns, keywords, entropy = _detectors()
    for pattern in patterns:
        yield from (found[0].strip() for found in pattern.finditer(text))
    for form in _FORMS:
        yield from re.findall(form, text)
    for line in text.splitlines():
        yield from (secret for secret in keywords(line) if len(secret) >= 6 and not secret.startswith("$"))
    yield from (
        word for word in re.findall(r"[A-Za-z\d+_-]{24,}", text) if entropy(word) > 4.5 and re.search(r"\d", word)
    )


@functools.cache
def _detectors() -> tuple[list[re.Pattern[str]], Callable[[str], Iterable[str]], Callable[[str], float]]:
    """The plugins' patterns are used directly: some plugins report only a key's prefix, and a mask needs all of it."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString
    from detect_secrets.plugins.keyword import KeywordDetector

    unfit = ("IPPublicDetector", "ArtifactoryDetector", "BasicAuthDetector", "PrivateKeyDetector", "JwtTokenDetector")
    plugins: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    patterns = [one for kind in plugins if kind.__name__ not in unfit for one in getattr(kind, "denylist", ())]
    patterns.append(re.compile(r"eyJ[\w=-]{8,}\.[\w=-]{8,}\.[\w=-]*"))  # the plugin's own stops before the signature
    return patterns, KeywordDetector().analyze_string, Base64HighEntropyString().calculate_shannon_entropy
