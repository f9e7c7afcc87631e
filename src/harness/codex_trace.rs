//! The trace that codex writes on request. A run that keeps no session has no rollout, so only this names its model and
//! counts what its sub-agents use. It lies in the run's scratch, so even a crash leaves nothing in codex's history.

use std::io::Read;

use ruzstd::decoding::StreamingDecoder;

use super::WHOLE_LINE_BYTES;
use super::codex::Counts;
use super::prelude::*;

/// The variable that asks for a trace, and names the folder.
pub const ROOT: &str = "CODEX_ROLLOUT_TRACE_ROOT";

#[derive(Deserialize)]
struct Line {
    thread_id: String,
    payload: Step,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Step {
    InferenceStarted { model: String },
    InferenceCompleted,
}

#[derive(Deserialize)]
struct Response {
    #[serde(rename = "response_id")]
    _id: String,
    token_usage: Counts,
}

/// The model that last answered the main thread, and the usage of all threads.
pub fn read(turn: &TurnSoFar) -> Option<(Option<String>, Usage)> {
    let (id, traces) = (turn.session?, session::newest_first(Path::new(turn.host.var(ROOT)?)));
    let trace = traces.iter().find(|path| path.to_string_lossy().ends_with(id))?;
    let (mut asked, mut answered) = (None, None);
    session::each_line(&trace.join("trace.jsonl"), |Line { thread_id, payload }| match payload {
        _ if thread_id != id => {}
        Step::InferenceStarted { model } => asked = Some(model),
        Step::InferenceCompleted => answered.clone_from(&asked),
    });
    let shards = session::newest_first(&trace.join("payloads"));
    let used = shards.iter().filter_map(|shard| used_in(shard)).fold(Usage::default(), Usage::plus);
    Some((answered, used))
}

/// A shard is zstd, and ends early if codex was killed.
fn used_in(shard: &Path) -> Option<Usage> {
    let mut payloads = StreamingDecoder::new(io::BufReader::new(session::open(shard)?)).ok()?.take(session::MOST_BYTES);
    let responses = std::iter::from_fn(|| next_payload(&mut payloads))
        .filter_map(|payload| json::from_slice::<Response>(&payload).ok());
    responses.map(|response| response.token_usage.usage()).reduce(Usage::plus)
}

/// Each is the length of its name, its own length, its name and its JSON. Of a huge one, only the start is kept.
fn next_payload(shard: &mut impl Read) -> Option<Vec<u8>> {
    let (mut name_length, mut length, mut json) = ([0; 2], [0; 8], Vec::new());
    shard.read_exact(&mut name_length).ok()?;
    shard.read_exact(&mut length).ok()?;
    io::copy(&mut shard.take(u16::from_le_bytes(name_length).into()), &mut io::sink()).ok()?;
    let mut payload = shard.take(u64::from_le_bytes(length));
    payload.by_ref().take(WHOLE_LINE_BYTES as u64).read_to_end(&mut json).ok()?;
    io::copy(&mut payload, &mut io::sink()).ok()?;
    Some(json)
}
