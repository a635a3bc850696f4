"""Keep secrets and this machine's paths out of rows, which are meant to be shared."""

import functools
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from ratchet.text.clean import encodable
from ratchet.text.secrets import known_secrets, without_passwords

_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTH(?!OR)|(?:^|_)(?:PAT|PASS|DSN)(?:_|$)|(?<!OLD)(?<=.)PWD"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s@]{1,200}@")
_FOLDERS = re.compile(
    r"""(?:(?<![\w./~…}*)\]>-])|(?<=file://)|(?<=(?<!\w)-[A-Za-z]))/(?:[^\s/"'`:,;()<>|*]{1,255}/){1,64}"""
)


@functools.cache
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper()))


class Scrubber:
    def __init__(self, root: Path) -> None:
        self._root = root
        secrets = {value: f"${name}" for name in filter(_is_secret, os.environ) if len(value := os.environ[name]) >= 6}
        self._swaps = sorted(secrets.items(), key=lambda swap: -len(swap[0]))
        self._swaps += [(f"{root}/", ""), (str(root), ".")]
        if len(home := os.path.expanduser("~")) > 1:
            self._swaps.append((f"{home}/", "~/"))

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        return known_secrets(self._root)

    def text(self, text: str) -> str:
        """Now is when the variables are known: rows may be shared from another shell, or after a key has changed."""
        for secret, name in self._known.items() if len(text) >= 6 else ():
            text = text.replace(secret, name)
        return without_passwords(self._name(text))

    def chunk(self, chunk: bytes) -> bytes:
        """Of a run's output on its way to a log, where paths may stay."""
        for secret, name in self._known.items():
            chunk = chunk.replace(os.fsencode(secret), os.fsencode(name))
        return chunk

    def _name(self, text: str) -> str:
        """The name of a metric or an item must come out the same in every checkout, and as in earlier rows."""
        for private, public in self._swaps:
            text = text.replace(private, public)
        if "/" in text:
            text = _FOLDERS.sub("…/", _URL_PASSWORD.sub(r"\1…@", text))
        return encodable(text)

    def value(self, value: Any, depth: int = 0) -> Any:
        """Scrub JSON. Texts that differed still do, since guards compare them and items are told apart by name."""
        if isinstance(value, str):
            shown = self._name(value)
            local = encodable(value.replace(f"{self._root}/", ""))  # the same in every checkout
            return shown if shown == local else f"{shown} #{hashlib.sha256(local.encode()).hexdigest()[:6]}"
        if isinstance(value, dict | list) and depth >= 64:
            return None
        if isinstance(value, dict):
            return {self.value(key): self.value(item, depth + 1) for key, item in value.items()}
        return [self.value(item, depth + 1) for item in value] if isinstance(value, list) else value
