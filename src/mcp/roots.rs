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
use crate::prelude::*;

const QUESTION: &str = "roots";
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Roots {
    /// False if the user named the folder, or once the client has left the question unanswered.
    is_asked: Mutex<bool>,
    started_in: Option<PathBuf>,
}

impl Roots {
    pub fn new(is_asked: bool) -> Self {
        Self { is_asked: is_asked.into(), started_in: std::env::current_dir().ok() }
    }

    /// Makes the client's folder ours, so that every relative path starts there. It asks at each call, since the
    /// client's word that its roots have changed can be overtaken by the call that follows it.
    ///
    /// In the newer protocol a server sends no requests. The question is then given back, as the reply to the call,
    /// and the client makes that call again with the answer.
    pub async fn follow(&self, call: &CallToolRequestParams, caller: &Caller) -> Result<Option<InputRequiredResult>> {
        let mut is_asked = self.is_asked.lock().await;
        if !*is_asked || caller.client_capabilities().is_none_or(|client| client.roots.is_none()) {
            return Ok(None);
        }
        let listed = if caller.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28) {
            let answer = tokio::time::timeout(PATIENCE, caller.peer.list_roots()).await;
            *is_asked = answer.is_ok();
            answer.ok().and_then(Result::ok)
        } else if call.request_state.is_none() && call.input_responses.is_none() {
            let question = [(QUESTION.to_owned(), InputRequest::ListRoots(ListRootsRequest::default()))];
            return Ok(Some(InputRequiredResult::new(Some(question.into()), Some(QUESTION.to_owned()))));
        } else {
            call.input_responses.as_ref().and_then(|answers| ListRootsResult::deserialize(answers.get(QUESTION)?).ok())
        };
        listed.map_or(Ok(()), |listed| self.enter(&listed)).map(|()| None)
    }

    fn enter(&self, listed: &ListRootsResult) -> Result<()> {
        let roots: Vec<PathBuf> = listed.roots.iter().filter_map(|root| folder_at(&root.uri)).collect();
        // A server that was started inside a root is where the user wants it.
        let inside = self.started_in.as_ref().filter(|start| roots.iter().any(|root| start.starts_with(root)));
        let Some(folder) = inside.or(roots.first()).or(self.started_in.as_ref()) else { return Ok(()) };
        std::env::set_current_dir(folder).context(Code::InvalidCwd, format!("cannot work in {}", folder.display()))
    }
}

fn folder_at(uri: &str) -> Option<PathBuf> {
    let place = uri.strip_prefix("file:")?;
    let path = place.strip_prefix("//localhost").or(place.strip_prefix("//")).unwrap_or(place);
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let path = Path::new(OsStr::from_bytes(&decoded));
    path.canonicalize().ok().filter(|folder| path.is_absolute() && folder.is_dir())
}
