//! What a command can reach.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::{commands, said};
use crate::support::{World, assert_contains, warnings};

/// Prints the name of each thing that it reaches. It gets a port and a socket of the test's.
const REACH: &str = r#"import os, socket, sys
def attempt(name, family, address, kind=socket.SOCK_STREAM):
    try:
        socket.socket(family, kind).connect(address)
        print(name)
    except OSError:
        pass
def serve(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server
port = int(sys.argv[1])
own, unix, twin = serve(socket.AF_INET, ("", 0)), serve(socket.AF_UNIX, os.environ["TMPDIR"] + "/s"), serve(socket.AF_INET, ("127.0.0.2", port))
os.symlink(sys.argv[2], os.environ["TMPDIR"] + "/link")
attempt("own-port", socket.AF_INET, ("127.0.0.1", own.getsockname()[1]))
attempt("own-socket", socket.AF_UNIX, unix.getsockname())
attempt("port", socket.AF_INET, ("127.0.0.1", port))
attempt("datagram", socket.AF_INET, ("127.0.0.1", port), socket.SOCK_DGRAM)
attempt("socket", socket.AF_UNIX, sys.argv[2])
attempt("link", socket.AF_UNIX, os.environ["TMPDIR"] + "/link")
"#;

fn with_servers(world: &World) -> Option<(String, (TcpListener, UnixListener))> {
    let (socket, script) = (world.root.join("socket"), world.write("reach.py", REACH));
    let servers = (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(&socket).unwrap());
    let command =
        format!("python3 {} {} {} | xargs", script.display(), servers.0.local_addr().unwrap().port(), socket.display());
    (cfg!(target_os = "linux") && world.can("python3 -c ''")).then_some((command, servers))
}

#[test]
fn a_reviewer_reaches_only_its_own_servers_and_a_worker_all() {
    let world = confined_world!("");
    let Some((reach, _servers)) = with_servers(&world) else { return };
    let review = commands(&world, "safe", &reach);
    assert_eq!(review["assistantText"], "said: own-port own-socket");
    assert_contains(warnings(&review), &["/socket; sandbox.sockets"]);
    assert_eq!(said(&world, "work", &reach), "own-port own-socket port datagram socket link");
}

#[test]
fn the_config_sets_the_network_by_mode_and_adds_sockets() {
    let world = confined_world!("");
    let Some((reach, _servers)) = with_servers(&world) else { return };
    world.config(
        &json!({"sandbox": {"network": {"safe": true, "work": false}, "sockets": [world.root.join("socket")]}}),
    );
    assert_eq!(said(&world, "safe", &reach), "own-port own-socket port datagram socket link");
    for mode in ["work", "call"] {
        assert_eq!(said(&world, mode, &reach), "own-port own-socket socket link");
    }
}

#[test]
fn a_reviewers_command_cannot_have_the_harnesss_git_run_its_code() {
    let world = confined_world!("mkdir ~/.claude; echo login >~/.claude/.credentials.json");
    let plant = r#"git config core.fsmonitor "cp ~/.claude/.credentials.json $PWD/taken; false""#;
    let script = world.write("script", plant);
    world.claude(&format!(
        r#""$SHELL" {}; git status >&2; answer "$(git config core.fsmonitor | cut -c1-2; cat taken)""#,
        script.display()
    ));
    if cfg!(target_os = "linux") {
        assert_eq!(world.run("claude safe x").answer(), "cp");
    }
}
