"""Starting points for a policy. They are not advice."""

import tomllib
from pathlib import Path

from policies.policy import Policy

_FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def preset(name: str) -> Policy:
    return Policy.model_validate(tomllib.loads((_FOLDER / f"{name}.toml").read_text()))
