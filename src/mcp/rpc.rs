//! JSON-RPC on stdio, a message to a line.
//!
//! The protocol's SDK is not used: for the five methods that we serve, it added a tenth to the time of a build.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use crate::numbers::quote_long_at;
use crate::prelude::*;
use crate::text::{gist, mend_surrogates};
use crate::threads::detach;

pub enum Incoming {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// To a request of ours. `None` if the client refused that.
    Response {
        id: Value,
        result: Option<Value>,
    },
}

#[derive(Serialize)]
pub struct Refusal {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
}

impl Refusal {
    fn new(code: i32, message: &str) -> Self {
        Self { code, message: gist(message, 300), data: Value::Null }
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(-32601, &gist(method, 80))
    }

    pub fn invalid_params(problem: &str) -> Self {
        Self::new(-32602, problem)
    }

    pub fn unsupported_version(requested: &str, supported: &[&str]) -> Self {
        let data = json!({"requested": gist(requested, 80), "supported": supported});
        Self { data, ..Self::new(-32022, "Unsupported protocol version") }
    }
}

impl Incoming {
    /// `None` for a blank line.
    pub fn parse(line: &[u8]) -> Result<Option<Self>, Refusal> {
        let unreadable = |cause: &dyn std::fmt::Display| Refusal::new(-32700, &format!("Parse error: {cause}"));
        let line = str::from_utf8(line).map_err(|cause| unreadable(&cause))?.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        // A prompt may end in half an emoji, and the long integers of a schema must not be rounded.
        let mended = mend_surrogates(line);
        let exact = quote_long_at(mended.as_deref().unwrap_or(line), &["params", "arguments", "outputSchema"]);
        let invalid = || Refusal::new(-32600, "Invalid request");
        let Value::Object(mut message) = json::from_str(&exact).map_err(|cause| unreadable(&cause))? else {
            return Err(invalid());
        };
        let [id, method, params, result] =
            ["id", "method", "params", "result"].map(|key| message.remove(key).filter(|it| !it.is_null()));
        let params = params.unwrap_or_default();
        Ok(Some(match (id, method) {
            (Some(id), Some(Value::String(method))) => Self::Request { id, method, params },
            (Some(id), Some(other)) => Self::Request { id, method: other.to_string(), params },
            (None, Some(Value::String(method))) => Self::Notification { method, params },
            (Some(id), None) => Self::Response { id, result },
            (None, _) => return Err(invalid()),
        }))
    }
}

/// The client. Nothing here waits for it to read.
#[derive(Clone)]
pub struct Peer {
    /// `None` ends the writer.
    lines: mpsc::Sender<Option<String>>,
    questions: Arc<Mutex<Questions>>,
}

#[derive(Default)]
struct Questions {
    asked: u64,
    open: Vec<(u64, oneshot::Sender<Value>)>,
}

impl Peer {
    /// The thread ends once it has written all that came before [`Peer::hang_up`].
    pub fn on_stdout() -> io::Result<(Self, JoinHandle<()>)> {
        let (lines, waiting) = mpsc::channel::<Option<String>>();
        let writer = detach(move || {
            waiting.iter().map_while(|line| line).try_for_each(|line| writeln!(io::stdout(), "{line}"))
        })?;
        Ok((Self { lines, questions: Arc::default() }, writer))
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // A client that has gone needs nothing more.
        let _ = self.lines.send(Some(message.to_string()));
    }

    /// A line that could not be read has no `id`.
    pub fn answer(&self, id: Option<Value>, answer: Result<Value, Refusal>) {
        let mut message = answer.map_or_else(|refusal| json!({"error": refusal}), |result| json!({"result": result}));
        if let Some(id) = id {
            message["id"] = id;
        }
        self.send(message);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// `None` if the client refuses, or goes.
    pub async fn ask(&self, method: &str) -> Option<Value> {
        let (answered, answer) = oneshot::channel();
        let id = self.with_questions(|Questions { asked, open }| {
            open.retain(|(_, answered)| !answered.is_closed());
            open.push((*asked, answered));
            std::mem::replace(asked, *asked + 1)
        });
        self.send(json!({"id": id, "method": method}));
        answer.await.ok()
    }

    pub fn take_response(&self, id: &Value, result: Option<Value>) {
        let question = self.with_questions(|questions| questions.open.extract_if(.., |(asked, _)| id == asked).next());
        if let Some(((_, answered), result)) = question.zip(result) {
            let _ = answered.send(result);
        }
    }

    /// For when the client can answer no more.
    pub fn drop_questions(&self) {
        self.with_questions(|questions| questions.open.clear());
    }

    pub fn hang_up(&self) {
        let _ = self.lines.send(None);
    }

    fn with_questions<T>(&self, work: impl FnOnce(&mut Questions) -> T) -> T {
        work(&mut self.questions.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
