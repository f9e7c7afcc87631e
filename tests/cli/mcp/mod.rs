//! The MCP server.

mod client;
mod limits;
mod tools;
