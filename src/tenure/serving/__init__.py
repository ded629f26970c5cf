"""What the HTTP servers of `mcp` and `web` share. It loads neither the MCP SDK nor FastAPI."""

MCP_PATH = "/mcp"
