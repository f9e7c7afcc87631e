//! Help, discovery, config checks, the MCP server, the skill, and the docs that are generated or run.
