//! A script as Python: how it is read, what it may do, and how its errors are told.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, finish, text, words};

#[test]
fn a_script_that_cannot_compile_is_refused_with_its_line() {
    let world = world_with_python!();
    for (source, part) in [
        (&b"x = 1\n\nif x\n"[..], "bad.py, line 3"),
        (b"\nmeta = {'name': str(1)}\n", "bad.py, line 2"),
        (b"\nmeta = {'defaults': []}\n", "bad.py, line 2"),
        (b"meta = {'defaults': {'isolaton': 'worktree'}}\n", "did you mean 'isolation'?"),
        (b"x = 1\nbreak\n", "bad.py, line 2"),
        (b"x = 1\ny = '\0'\n", "bad.py, line 2"),
        (b"x = 1\ny = '\xff'\n", "line 2"),
    ] {
        world.write("bad.py", source);
        assert_contains(&world.workflow("check ../bad.py").fails(2, "invalid_workflow_script")["message"], &[part]);
    }
    world.write("bad.py", "if x");
    for line in ["run ../bad.py", "run ../bad.py --dry-run", "save ../bad.py --name bad"] {
        world.workflow(line).fails(2, "invalid_workflow_script");
    }
    assert_fields(&world.workflow("list").ok(), json!({"workflows": [], "saved": []}));
}

#[test]
fn an_error_gives_the_scripts_own_line_even_in_a_nested_one() {
    let world = world_with_python!();
    world.write("inner.py", "def f():\n    return agent('x', mode='edit')\n\nf()\n");
    world.write("outer.py", "\u{feff}meta = {'name': 'o'}\r\n\r\nworkflow('inner')\r\n");
    let status = world.await_workflow(&text(&world.workflow("run ../outer.py").ok()["wfId"]));
    assert_contains(&status["error"], &["inner.py, line 2: ValueError"]);
    assert_contains(text(&status["traceback"]), &["outer.py\", line 3", "workflow('inner')", "inner.py\", line 4"]);
    assert!(!text(&status["traceback"]).contains("<delegate>"), "{status}");
    let shown = world.workflow("status");
    assert_eq!((shown.code, shown.object()), (0, status.clone()));
    assert_eq!(status["ok"], false);
    assert_eq!(world.workflow("result").fails(2, "workflow_execution_failed")["traceback"], status["traceback"]);
}

#[test]
fn every_way_to_end_badly_is_a_failure_with_a_cause() {
    let world = world_with_python!();
    for (script, part) in [
        ("return {1, 2}", "not JSON"),
        ("return float('nan')", "not JSON"),
        ("raise SystemExit(4)", "SystemExit: 4"),
        ("os._exit(0)", "output.log"),
        ("x = []\nfor _ in range(200): x = [x]\nreturn x", "cannot be read"),
    ] {
        let status = world.await_workflow(&world.start_workflow(script, ""));
        assert_eq!(status["status"], "failed", "{script}");
        assert_contains(&status["error"], &[part]);
    }
}

#[test]
fn a_script_from_windows_runs_as_it_reads() {
    let world = world_with_python!();
    let source = "\u{feff}meta = {'name': 'é'}\r\ntext = '''a\r\n  é'''\r\nreturn text\r\n";
    for bytes in [source.as_bytes().to_vec(), source.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        world.write("windows.py", bytes);
        assert_eq!(world.workflow_result(&text(&world.workflow("run ../windows.py").ok()["wfId"])), "a\n  é");
    }
}

#[test]
fn print_goes_to_a_file_and_input_finds_nothing() {
    let world = world_with_python!();
    let script = r#"print('{"id": 0, "op": "return", "value": 1}'); print("é" * 100000, file=os.sys.stderr)
os.system("cat; echo from a child")
return [raised(input)[:8], agent("x")]"#;
    assert_eq!(world.run_script(script), json!(["EOFError", "plain"]));
    assert_contains(world.read(text(&world.workflow("status").ok()["outputPath"])), &["\"op\"", "éé", "from a child"]);
    assert_eq!(world.workflow("run ../scripts/main.py --dry-run").ok()["result"], json!(["EOFError", ""]));
}

#[test]
fn a_script_is_ordinary_python_that_the_workspace_cannot_shadow() {
    let world = world_with_python!();
    world.write("repo/json.py", "raise SystemExit('shadowed')");
    world.write(
        "plain.py",
        r#"from __future__ import annotations
from os.path import *
import concurrent.futures, dataclasses
@dataclasses.dataclass
class Point:
    x: int
args = args or {"n": 2}
with concurrent.futures.ThreadPoolExecutor() as pool:
    answers = list(pool.map(lambda _: agent("x", "claude", "call"), range(args["n"])))
return [Point(1).x, answers, exists("a.txt"), basename(__file__), "agentKey" in capabilities, dry_run]"#,
    );
    let id = text(&world.workflow("run ../plain.py").ok()["wfId"]);
    assert_eq!(world.workflow_result(&id), json!([1, ["plain", "plain"], true, "plain.py", false, false]));
}

#[test]
fn a_script_has_at_most_512_kib() {
    let world = world_with_python!();
    world.write("big.py", "#".repeat(512 * 1024));
    assert_eq!(world.workflow_result(&text(&world.workflow("run ../big.py").ok()["wfId"])), json!(null));
    world.write("big.py", "#".repeat(512 * 1024 + 1));
    assert_contains(world.workflow("run ../big.py").fails(2, "invalid_workflow_script"), &["512 KiB"]);
}

#[test]
fn without_python_only_scripts_are_refused() {
    let world = World::new();
    world.write("s.py", "return 1");
    let without =
        |line: &str| finish(world.delegate(&words(&format!("--json workflow {line}"))).env("PATH", &world.bin));
    for line in ["run ../s.py", "run ../s.py --dry-run", "check ../s.py", "approve wf_0123456789ab"] {
        assert_contains(without(line).fails(3, "missing_binary"), &["python3", "Install Python"]);
    }
    assert_eq!(without("list").ok()["workflows"], json!([]));
}

#[test]
fn a_script_has_globals_and_imports_its_neighbours() {
    let world = world_with_python!();
    world.write_script("helper", "STEP = 2");
    let body = "import helper\nn = 1\ndef bump():\n    global n\n    n += helper.STEP\nbump()\nreturn n";
    assert_eq!(world.run_script(body), 3);
}
