//! The MCP server.

mod limits;
mod tools;
