"""Where the server is, and the agent's key."""

import os
import re
from urllib.parse import urlsplit

from guardrails_client.errors import Code, GuardrailsError


def api_root(url: str | None = None) -> str:
    root = (url or os.environ.get("GUARDRAILS_URL", "")).strip().rstrip("/")
    try:
        parts = urlsplit(root)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s@?#]", root):
        raise GuardrailsError(
            Code.MISCONFIGURED,
            "Set GUARDRAILS_URL to the server's root, such as http://127.0.0.1:8000.",
        )
    return f"{root.removesuffix('/api/v1')}/api/v1"


def request_headers(api_key: str | None = None) -> dict[str, str]:
    key = (os.environ.get("GUARDRAILS_API_KEY", "") if api_key is None else api_key).strip()
    # Checked here because HTTP libraries quote a bad header in their errors.
    if not re.fullmatch(r"[!-~]+", key):
        raise GuardrailsError(
            Code.MISCONFIGURED, "Set GUARDRAILS_API_KEY to the agent's key, and nothing else."
        )
    return {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
