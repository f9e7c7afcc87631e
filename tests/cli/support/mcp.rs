//! An MCP client, on the real server's stdio.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use super::{World, eventually, words};

pub struct Client {
    pub server: Child,
    lines: Receiver<String>,
    last_id: u64,
}

/// A tool's reply.
#[derive(Debug)]
pub struct Said {
    pub is_error: bool,
    pub text: String,
}

impl Said {
    pub fn of(response: &Value) -> Self {
        let text = response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"));
        Self { is_error: response["result"]["isError"] == true, text: text.to_owned() }
    }

    /// The last line.
    fn facts(&self) -> Value {
        serde_json::from_str(self.text.lines().last().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(!self.is_error, "{self:?}");
        self.facts()
    }

    #[track_caller]
    pub fn fails(&self, error: &str) -> Value {
        assert!(self.is_error && self.facts()["error"] == error, "{self:?}");
        self.facts()
    }
}

pub fn greeting() -> [Value; 2] {
    let about =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": about}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ]
}

impl Client {
    /// Its server waits longer for a run than any test does.
    pub fn new(world: &World) -> Self {
        Self::with(world, "--wait 600")
    }

    pub fn with(world: &World, options: &str) -> Self {
        Self::offering(world, options, json!({}))
    }

    pub fn offering(world: &World, options: &str, capabilities: Value) -> Self {
        let mut command = world.delegate(&["mcp"]);
        command.args(words(options)).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let (mut server, (sender, lines)) = (command.spawn().unwrap(), mpsc::channel());
        let stdout = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let (mut client, [mut hello, ready]) = (Self { server, lines, last_id: 0 }, greeting());
        hello["params"]["capabilities"] = capabilities;
        client.send(hello.to_string());
        assert_eq!(client.response(0)["result"]["serverInfo"]["name"], "delegate");
        client.send(ready.to_string());
        client
    }

    pub fn send(&mut self, line: impl AsRef<[u8]>) {
        self.server.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    /// The next message that is wanted. Every line must be JSON.
    pub fn receive(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("a message", || {
            self.lines.try_iter().map(|line| serde_json::from_str(&line).unwrap()).find(&is_wanted)
        })
    }

    pub fn response(&self, id: u64) -> Value {
        self.receive(|message| message["id"] == id)
    }

    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
        self.last_id
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "token"}}))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Said {
        let id = self.begin(tool, arguments);
        Said::of(&self.response(id))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The arguments of `run`, for claude.
pub fn task(mode: &str, more: Value) -> Value {
    let mut task = json!({"engine": "claude", "mode": mode, "prompt": "x"});
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    task
}
