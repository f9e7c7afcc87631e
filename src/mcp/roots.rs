//! The client's roots. An editor starts its servers anywhere, and says by these which folders the user has open.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use percent_encoding::percent_decode_str;

use tokio::sync::Mutex;

use super::{Caller, ToolCall};
use crate::model::JsonObject;
use crate::plan::Role;
use crate::prelude::*;

const METHOD: &str = "roots/list";
const QUESTION: &str = "roots";
const PATIENCE: Duration = Duration::from_secs(5);
/// How long an answer that no call waits for is still taken.
const LATEST_ANSWER: Duration = Duration::from_mins(10);

pub struct Roots {
    /// False if the user named the folder.
    is_asked: bool,
    started_in: Option<PathBuf>,
    /// By the client's latest answer, which stands in for one that does not come.
    latest: Mutex<Option<PathBuf>>,
    /// The client let a call wait in vain, and has not answered since.
    is_silent: AtomicBool,
}

pub enum Place {
    /// The call's default folder, unless that is the server's own.
    Known(Option<PathBuf>),
    /// In the newer protocol a server sends no requests. The question is then given back, as the reply to the call,
    /// and the client makes that call again with the answer.
    Ask(Value),
}

impl Roots {
    pub fn new(is_asked: bool) -> Self {
        Self { is_asked, started_in: std::env::current_dir().ok(), latest: Mutex::default(), is_silent: false.into() }
    }

    /// Asks at each call, since the client's word that its roots have changed can be overtaken by the call that
    /// follows it. The process never changes its folder, as that would move the calls in flight too.
    pub async fn place_of(self: &Arc<Self>, call: &ToolCall, caller: &Caller) -> Place {
        if !self.is_asked || !caller.client.has_roots {
            return Place::Known(None);
        }
        if caller.client.takes_requests() {
            self.ask(caller).await;
        } else if call.request_state.is_none() && call.input_responses.is_none() {
            let question = json!({QUESTION: {"method": METHOD}});
            return Place::Ask(
                json!({"resultType": "input_required", "inputRequests": question, "requestState": QUESTION}),
            );
        } else if let Some(answer) = call.input_responses.as_ref().and_then(|answers| answers.get(QUESTION))
            && let Some(listed) = answer["roots"].as_array()
        {
            let mut latest = self.latest.lock().await;
            *latest = self.choose(listed);
            return Place::Known(latest.clone());
        }
        Place::Known(self.latest.lock().await.clone())
    }

    /// A silent client is still asked, and waited for again once it answers.
    async fn ask(self: &Arc<Self>, caller: &Caller) {
        let (roots, peer) = (Arc::clone(self), caller.peer.clone());
        let answered = tokio::spawn(async move {
            if let Ok(Some(answer)) = tokio::time::timeout(LATEST_ANSWER, peer.ask(METHOD)).await
                && let Some(listed) = answer["roots"].as_array()
            {
                *roots.latest.lock().await = roots.choose(listed);
                roots.is_silent.store(false, Ordering::Relaxed);
            }
        });
        if !self.is_silent.load(Ordering::Relaxed) && tokio::time::timeout(PATIENCE, answered).await.is_err() {
            self.is_silent.store(true, Ordering::Relaxed);
        }
    }

    fn choose(&self, listed: &[Value]) -> Option<PathBuf> {
        let roots: Vec<PathBuf> = listed.iter().filter_map(|root| folder_at(root["uri"].as_str()?)).collect();
        // A server that was started inside a root is where the user wants it.
        let is_inside = self.started_in.as_ref().is_some_and(|start| roots.iter().any(|root| start.starts_with(root)));
        roots.into_iter().next().filter(|_| !is_inside)
    }
}

/// Makes the relative paths among a call's arguments start from `folder`.
pub fn anchor(arguments: &mut JsonObject, folder: &Path) {
    let anchored = |value: &mut Value| {
        if let Some(path) = value.as_str().filter(|path| !path.is_empty() && !path.starts_with('~')) {
            *value = folder.join(path).to_string_lossy().into();
        }
    };
    for (key, value) in arguments {
        match (key.as_str(), value) {
            ("cwd" | "outputSchema", path) => anchored(path),
            ("writable" | "readable", Value::Array(paths)) => paths.iter_mut().for_each(anchored),
            ("role", role) if role.as_str().is_some_and(Role::is_path) => anchored(role),
            _ => {}
        }
    }
}

fn folder_at(uri: &str) -> Option<PathBuf> {
    let place = uri.strip_prefix("file:")?;
    let path = place.strip_prefix("//localhost").or(place.strip_prefix("//")).unwrap_or(place);
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let path = Path::new(OsStr::from_bytes(&decoded));
    path.canonicalize().ok().filter(|folder| path.is_absolute() && folder.is_dir())
}
