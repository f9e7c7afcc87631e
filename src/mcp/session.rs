//! One client's requests, in any version of the protocol.
//!
//! Up to 2025, a client says once what it is, by `initialize`. Since then each request says so in its `_meta`.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Notify;

use super::rpc::{Incoming, Peer, Refusal};
use super::{INSTRUCTIONS, Server, tools};
use crate::prelude::*;
use crate::text::gist;

const LAST_WITH_HANDSHAKE: &str = "2025-11-25";
const VERSIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LAST_WITH_HANDSHAKE, "2026-07-28"];
const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const META_SERVER: &str = "io.modelcontextprotocol/serverInfo";

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const PROGRESS_BYTES: usize = 1000;
/// How long calls get to finish once stdin has ended.
const LAST_CALLS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Client {
    version: &'static str,
    pub has_roots: bool,
}

impl Client {
    fn new(version: &'static str, capabilities: &Value) -> Self {
        Self { version, has_roots: capabilities["roots"].is_object() }
    }

    /// `None` if the request does not say.
    fn described_in(meta: &Value) -> Result<Option<Self>, Refusal> {
        let Some(requested) = meta[META_VERSION].as_str() else { return Ok(None) };
        let known = VERSIONS.into_iter().find(|version| *version == requested);
        let version = known.ok_or_else(|| Refusal::unsupported_version(requested, &VERSIONS))?;
        Ok(meta[META_CAPABILITIES].is_object().then(|| Self::new(version, &meta[META_CAPABILITIES])))
    }

    /// Whether a server may send it requests, as none may in the newer protocol.
    pub fn takes_requests(self) -> bool {
        self.version <= LAST_WITH_HANDSHAKE
    }

    /// Adds what the newer protocol wants of every result.
    fn result(self, mut result: Value) -> Value {
        if !self.takes_requests() && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        result
    }

    /// The same, for one that a client could keep.
    fn listing(self, mut result: Value) -> Value {
        if !self.takes_requests() {
            (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
        }
        self.result(result)
    }
}

/// Whoever made one call of a tool.
pub struct Caller {
    pub client: Client,
    pub peer: Peer,
    progress_token: Value,
    pub cancelled: Arc<Notify>,
}

impl Caller {
    /// Tells the client what `doing` says, every few seconds, until `work` is done or the client cancels the call.
    pub async fn with_progress<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        doing: impl Fn() -> String,
    ) -> Result<T> {
        let (started, mut work) = (Instant::now(), std::pin::pin!(work));
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = self.cancelled.notified() => return Err(err!(CancelledByUser, "the call was cancelled")),
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {}
            }
            if !self.progress_token.is_null() {
                let (seconds, message) = (started.elapsed().as_secs_f64(), gist(&doing(), PROGRESS_BYTES));
                let progress = json!({"progressToken": self.progress_token, "progress": seconds, "message": message});
                self.peer.notify("notifications/progress", progress);
            }
        }
    }
}

enum Step {
    Answer(Value),
    Call(Client),
}

pub struct Session<'a> {
    peer: &'a Peer,
    /// As `initialize` described it.
    greeted: Option<Client>,
    has_had_request: bool,
    /// The calls that are going on and are still wanted, by their ids.
    calls: Vec<(Value, Arc<Notify>)>,
}

impl<'a> Session<'a> {
    /// Serves until stdin ends.
    pub async fn serve(server: &Server, peer: &'a Peer) -> Result<()> {
        let mut session = Self { peer, greeted: None, has_had_request: false, calls: Vec::new() };
        let (mut lines, mut calls) = (BufReader::new(tokio::io::stdin()).split(b'\n'), FuturesUnordered::new());
        loop {
            tokio::select! {
                Some((id, answer)) = calls.next() => session.finish(id, answer),
                line = lines.next_segment() => {
                    let Some(line) = line.context(Code::McpFailed, "cannot read stdin")? else { break };
                    if let Some((id, params, caller)) = session.take(&line) {
                        calls.push(async move {
                            (id, server.call_tool(params, &caller).await.map(|result| caller.client.result(result)))
                        });
                    }
                }
            }
        }
        peer.drop_questions();
        let last_calls = async {
            while let Some((id, answer)) = calls.next().await {
                session.finish(id, answer);
            }
        };
        let _ = tokio::time::timeout(LAST_CALLS, last_calls).await;
        if session.has_had_request { Ok(()) } else { Err(err!(McpFailed, "no MCP client is on stdin")) }
    }

    /// Deals with a line at once, unless it calls a tool. For that it gives the id and the parameters.
    fn take(&mut self, line: &[u8]) -> Option<(Value, Value, Caller)> {
        match Incoming::parse(line).map_err(|refusal| self.peer.answer(None, Err(refusal))).ok()?? {
            Incoming::Response { id, result } => self.peer.take_response(&id, result),
            Incoming::Notification { method, params } if method == "notifications/cancelled" => {
                self.calls.extract_if(.., |(id, _)| *id == params["requestId"]).for_each(|(_, call)| call.notify_one());
            }
            Incoming::Notification { .. } => {}
            Incoming::Request { id, method, params } => match self.step(&method, &params) {
                Err(refusal) => self.peer.answer(Some(id), Err(refusal)),
                Ok(Step::Answer(result)) => self.peer.answer(Some(id), Ok(result)),
                Ok(Step::Call(client)) => {
                    let (progress_token, cancelled) = (params["_meta"]["progressToken"].clone(), Arc::default());
                    self.calls.push((id.clone(), Arc::clone(&cancelled)));
                    return Some((id, params, Caller { client, peer: self.peer.clone(), progress_token, cancelled }));
                }
            },
        }
        None
    }

    fn step(&mut self, method: &str, params: &Value) -> Result<Step, Refusal> {
        self.has_had_request = true;
        let (about, capabilities) =
            (json!({"name": "delegate", "version": env!("CARGO_PKG_VERSION")}), json!({"tools": {}}));
        if method == "initialize" {
            let asked = VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version);
            let version = asked.unwrap_or(LAST_WITH_HANDSHAKE).min(LAST_WITH_HANDSHAKE);
            self.greeted = Some(Client::new(version, &params["capabilities"]));
            return Ok(Step::Answer(json!({
                "protocolVersion": version, "capabilities": capabilities, "serverInfo": about, "instructions": INSTRUCTIONS,
            })));
        }
        let client = Client::described_in(&params["_meta"])?.or(self.greeted);
        if method == "ping" && client.is_none_or(Client::takes_requests) {
            return Ok(Step::Answer(json!({})));
        }
        let unknown = || format!("send initialize first, or give {META_VERSION} and {META_CAPABILITIES} in _meta");
        let client = client.ok_or_else(|| Refusal::invalid_params(&unknown()))?;
        match method {
            "server/discover" => Ok(Step::Answer(client.listing(json!({
                "supportedVersions": VERSIONS, "capabilities": capabilities, "_meta": {META_SERVER: about}, "instructions": INSTRUCTIONS,
            })))),
            "tools/list" => Ok(Step::Answer(client.listing(json!({"tools": tools::list()})))),
            "tools/call" => Ok(Step::Call(client)),
            _ => Err(Refusal::unknown_method(method)),
        }
    }

    /// A call that was cancelled gets no answer.
    fn finish(&mut self, id: Value, answer: Result<Value, Refusal>) {
        if let Some(place) = self.calls.iter().position(|(call, _)| *call == id) {
            self.calls.swap_remove(place);
            self.peer.answer(Some(id), answer);
        }
    }
}
