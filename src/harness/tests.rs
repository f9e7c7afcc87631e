//! Properties that every decoder has, whatever it is fed.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{ADAPTERS, Adapter};
use crate::model::Event;

/// Each recorded stdout, with its harness.
static RECORDINGS: LazyLock<Vec<(&Adapter, String)>> = LazyLock::new(|| {
    let of = |adapter: &'static Adapter| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(adapter.name);
        let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "stdout"));
        paths.sort();
        paths.into_iter().map(move |path| (adapter, fs::read_to_string(path).unwrap()))
    };
    ADAPTERS.into_iter().flat_map(of).filter(|(_, stream)| !stream.is_empty()).collect()
});

fn decode(adapter: &Adapter, stream: &[u8]) -> Vec<Event> {
    let mut decoder = (adapter.decoder)();
    stream.split(|&byte| byte == b'\n').flat_map(|line| decoder.decode(line)).collect()
}

fn known(events: Vec<Event>) -> Vec<Event> {
    events.into_iter().filter(|event| !matches!(event, Event::Unknown { .. })).collect()
}

/// Every decoder takes the stream, and keeps only the start of a line that it does not know.
fn assert_survived(stream: &[u8]) {
    for event in ADAPTERS.iter().flat_map(|adapter| decode(adapter, stream)) {
        assert!(!matches!(&event, Event::Unknown { line } if line.len() > 200), "{event:?}");
    }
}

/// The value that `path` leads to, taking each index as a choice among the children.
fn descend<'a>(value: &'a mut Value, path: &[Index]) -> &'a mut Value {
    let count = value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len)).unwrap_or(0);
    let Some((step, rest)) = path.split_first().filter(|_| count > 0) else { return value };
    match value {
        Value::Object(fields) => descend(fields.values_mut().nth(step.index(count)).unwrap(), rest),
        items => descend(&mut items[step.index(count)], rest),
    }
}

fn odd_value() -> impl Strategy<Value = Value> {
    let long = "é".repeat(400);
    prop::sample::select(json!([null, true, -1, u64::MAX, 1e308, "", long, [], [null], {}]).as_array().unwrap().clone())
}

#[test]
fn line_ends_and_new_fields_change_no_event() {
    assert!(RECORDINGS.len() > 40);
    for (adapter, stream) in RECORDINGS.iter() {
        let events = decode(adapter, stream.as_bytes());
        for variant in [stream.replace('\n', "\r\n\r\n"), stream.replace("\n{", "\n{\"addedLater\":[{}],")] {
            assert_eq!(decode(adapter, variant.as_bytes()), events, "{}", adapter.name);
        }
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    for key in ["message", "item", "part", "content"] {
        let nested = "[".repeat(20_000) + &"]".repeat(20_000);
        assert_survived(format!(r#"{{"type":"assistant","{key}":{nested}}}"#).as_bytes());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn arbitrary_bytes_are_survived_on_either_stream(which: Index, bytes in vec(any::<u8>(), 0..300)) {
        assert_survived(&bytes);
        let fault = (which.get(&ADAPTERS).decoder)().fault_in_stderr(&String::from_utf8_lossy(&bytes));
        prop_assert!(fault.is_none_or(|fault| fault.message.len() < 700));
    }

    #[test]
    fn corrupted_recordings_are_survived(which: Index, edits in vec(any::<(Index, u8)>(), 1..20)) {
        let mut stream = which.get(&RECORDINGS).1.clone().into_bytes();
        for (place, byte) in edits {
            *place.get_mut(&mut stream) = byte;
        }
        assert_survived(&stream);
    }

    #[test]
    fn fields_of_another_type_are_survived(which: Index, path in vec(any::<Index>(), 1..5), odd in odd_value()) {
        let events = which.get(&RECORDINGS).1.lines().filter_map(|line| line.parse::<Value>().ok());
        let changed = events.map(|mut event| {
            *descend(&mut event, &path) = odd.clone();
            format!("{event}\n")
        });
        assert_survived(changed.collect::<String>().as_bytes());
    }

    #[test]
    fn noise_between_events_changes_none(which: Index, noise in "[a-z]{1,8} \\PC{0,40}") {
        let (adapter, stream) = which.get(&RECORDINGS);
        let noisy = stream.replace('\n', &format!("\n{noise}\n"));
        prop_assert_eq!(known(decode(adapter, noisy.as_bytes())), known(decode(adapter, stream.as_bytes())));
    }

    #[test]
    fn a_stream_cut_short_invents_no_event(which: Index, cut: Index) {
        let (adapter, stream) = which.get(&RECORDINGS);
        let start = known(decode(adapter, &stream.as_bytes()[..cut.index(stream.len())]));
        prop_assert!(known(decode(adapter, stream.as_bytes())).starts_with(&start));
    }
}
