"""Register the server with Codex, which gives a server only a few variables unless its config names more."""

import os
import sys
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from ratchet.errors import InputError
from ratchet.files import write_atomically

_ALWAYS = {"CUDA_VISIBLE_DEVICES"}
_OF_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL"}


def register(root: Path, campaign: str) -> tuple[Path, str]:
    """Return the config file and the server's name in it. Only the variables' names are written, never their values."""
    file = (Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml").resolve()
    try:
        config = tomlkit.parse(file.read_text(encoding="utf-8-sig") if file.exists() else "")
    except (TOMLKitError, UnicodeError) as error:
        raise InputError(f"{file} is not valid TOML ({error}). Mend it and try again.") from None
    words = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in root.name)
    name = f"ratchet-{words}" + f"-{campaign.replace('.', '-')}" * (campaign != "default")
    server = config.setdefault("mcp_servers", tomlkit.table(is_super_table=True)).setdefault(name, tomlkit.table())
    names = {*filter(str.isidentifier, os.environ), *_ALWAYS} - _OF_THE_SHELL
    earlier = list(server.get("env_vars", ()))
    server["command"], server["args"] = sys.executable, ["-m", "ratchet", "mcp", "-c", campaign]
    server["cwd"], server["env_vars"] = str(root), earlier + sorted(one for one in names if one not in earlier)
    file.parent.mkdir(parents=True, exist_ok=True)
    mode = file.stat().st_mode if file.exists() else 0o600
    write_atomically(file, tomlkit.dumps(config).encode())
    file.chmod(mode)
    return file, name
