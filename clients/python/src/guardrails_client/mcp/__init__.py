"""`guardrails-mcp`: the gate as an MCP server, so that the agent never sees the broker."""

import argparse
import sys

from guardrails_client.errors import GuardrailsError


def main() -> None:
    parser = argparse.ArgumentParser(prog="guardrails-mcp", description=__doc__)
    parser.add_argument("--transport", choices=["stdio", "streamable-http"], default="stdio")
    parser.add_argument("--host", default="127.0.0.1", help="for HTTP (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8001, help="for HTTP (default: %(default)s)")
    options = parser.parse_args()
    try:
        from guardrails_client.mcp import server
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Install the client with its mcp extra: clients/python[mcp].")
    try:
        if options.transport == "stdio":
            server.serve_stdio()
        else:
            server.serve_http(options.host, options.port)
    except GuardrailsError as error:
        sys.exit(str(error))
