//! The client's roots. An editor starts its servers anywhere, and says by these which folders the user has open.
#![expect(deprecated, reason = "the protocol is to drop roots, but today's clients have nothing else")]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use percent_encoding::percent_decode_str;
use rmcp::model::{
    CallToolRequestParams, InputRequest, InputRequiredResult, ListRootsRequest, ListRootsResult, ProtocolVersion,
};
use tokio::sync::Mutex;

use super::Caller;
use crate::model::JsonObject;
use crate::plan::Role;
use crate::prelude::*;

const QUESTION: &str = "roots";
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Roots {
    /// False if the user named the folder.
    is_asked: bool,
    started_in: Option<PathBuf>,
    /// By the client's latest answer, which stands in for one that does not come.
    latest: Mutex<Option<PathBuf>>,
}

pub enum Place {
    /// The call's default folder, unless that is the server's own.
    Known(Option<PathBuf>),
    /// In the newer protocol a server sends no requests. The question is then given back, as the reply to the call,
    /// and the client makes that call again with the answer.
    Ask(InputRequiredResult),
}

impl Roots {
    pub fn new(is_asked: bool) -> Self {
        Self { is_asked, started_in: std::env::current_dir().ok(), latest: Mutex::default() }
    }

    /// Asks at each call, since the client's word that its roots have changed can be overtaken by the call that
    /// follows it. The process never changes its folder, as that would move the calls in flight too.
    pub async fn place_of(&self, call: &CallToolRequestParams, caller: &Caller) -> Place {
        if !self.is_asked || caller.client_capabilities().is_none_or(|client| client.roots.is_none()) {
            return Place::Known(None);
        }
        let listed = if caller.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28) {
            tokio::time::timeout(PATIENCE, caller.peer.list_roots()).await.ok().and_then(Result::ok)
        } else if call.request_state.is_none() && call.input_responses.is_none() {
            let question = [(QUESTION.to_owned(), InputRequest::ListRoots(ListRootsRequest::default()))];
            return Place::Ask(InputRequiredResult::new(Some(question.into()), Some(QUESTION.to_owned())));
        } else {
            call.input_responses.as_ref().and_then(|answers| ListRootsResult::deserialize(answers.get(QUESTION)?).ok())
        };
        let mut latest = self.latest.lock().await;
        if let Some(listed) = listed {
            *latest = self.choose(&listed);
        }
        Place::Known(latest.clone())
    }

    fn choose(&self, listed: &ListRootsResult) -> Option<PathBuf> {
        let roots: Vec<PathBuf> = listed.roots.iter().filter_map(|root| folder_at(&root.uri)).collect();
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
            ("writable", Value::Array(paths)) => paths.iter_mut().for_each(anchored),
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
