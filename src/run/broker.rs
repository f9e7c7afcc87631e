//! Lets a confined agent delegate.
//!
//! From inside its sandbox, `delegate` can write no record and no other harness can start. So it hands its
//! arguments and standard streams to the run's supervisor, which runs the same command beside the sandbox: still
//! inside the run, with the supervisor's environment, and confined to the run's reach and our own folders.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use tokio::task::JoinSet;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use crate::config::Config;
use crate::env_vars::{DELEGATE_BROKERED, DELEGATE_PARENT, TEMP_DIRS};
use crate::host::Host;
use crate::model::{Sandbox, Spec};
use crate::plan::{Parent, Plan, Program};
use crate::prelude::*;
use crate::process::{self, die_with_parent};
use crate::sandbox::{self, Rules};
use crate::store::mirror;

/// The first argument of a process that serves one such command.
pub const ENTRY_WORD: &str = "__broker";
/// Above what any system allows for a command's arguments.
const MOST_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
struct ForwardedCommand {
    args: Vec<OsString>,
    cwd: OsString,
}

fn socket_of(spec: &Spec) -> PathBuf {
    spec.scratch.temp.join(".delegate")
}

/// If the socket cannot be made, only nested commands fail, and they say why.
/// It listens until the result is dropped.
pub fn listen(plan: &Plan) -> JoinSet<()> {
    let spec = &plan.spec;
    let scratch = spec.scratch.root.clone();
    let accept = |listener: tokio::net::UnixListener| async move {
        while let Ok((client, _)) = listener.accept().await {
            // It is our child, so it is reaped and ended with the rest of the run.
            let _ = client.into_std().and_then(|client| {
                client.set_nonblocking(false)?;
                let mut broker = process::own_command(ENTRY_WORD)?;
                broker.env(DELEGATE_PARENT, &scratch).stdin(OwnedFd::from(client)).stderr(Stdio::null()).spawn()
            });
        }
    };
    // A harness that takes over may be confined where the first was not.
    if spec.pure || plan.launches.iter().all(|launch| launch.engine.sandbox == Sandbox::None) {
        return JoinSet::new();
    }
    JoinSet::from_iter(tokio::net::UnixListener::bind(socket_of(spec)).map(accept))
}

/// Has the supervisor of `parent` run this process's command, and gives its exit code.
pub fn forward(parent: &Parent) -> io::Result<u8> {
    // A sandbox that cuts off the network forbids this socket too. A way round it would give the network back.
    let mut socket = UnixStream::connect(socket_of(&parent.spec)).map_err(|cause| match cause.kind() {
        io::ErrorKind::PermissionDenied if parent.engine.sandbox == Sandbox::Native => io::Error::other(format!(
            "{}'s sandbox allows no connections in this run, so it cannot delegate",
            parent.engine.name
        )),
        _ => cause,
    })?;
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attachment = SendAncillaryBuffer::new(&mut space);
    attachment.push(SendAncillaryMessage::ScmRights(&streams));
    rustix::net::sendmsg(&socket, &[IoSlice::new(b" ")], &mut attachment, SendFlags::empty())?;
    let forwarded =
        ForwardedCommand { args: std::env::args_os().skip(1).collect(), cwd: std::env::current_dir()?.into() };
    socket.write_all(&serde_json::to_vec(&forwarded)?)?;
    let mut exit_code = [0];
    socket.read_exact(&mut exit_code)?;
    Ok(exit_code[0])
}

/// The whole life of a broker process. The client is on its stdin.
pub fn serve() -> Result<()> {
    let served = io::stdin().as_fd().try_clone_to_owned().and_then(|socket| run_forwarded(&socket.into()));
    served.context(Code::ChildLaunchFailed, "cannot run a nested command")
}

fn run_forwarded(mut client: &UnixStream) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attachment = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(client, &mut [IoSliceMut::new(&mut [0])], &mut attachment, RecvFlags::empty())?;
    let Some(RecvAncillaryMessage::ScmRights(streams)) = attachment.drain().next() else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut streams = streams.map(Stdio::from);
    let mut stream = || streams.next().unwrap_or_else(Stdio::null);
    let mut message = serde_json::Deserializer::from_reader(io::BufReader::new(client.take(MOST_BYTES)));
    let forwarded = ForwardedCommand::deserialize(&mut message)?;

    let parent = Parent::find().map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)?;
    let program = std::env::current_exe()?;
    let can_confine = sandbox::available().is_ours();
    let mut command = if can_confine { rules(&parent, &forwarded)?.command(&program)? } else { Command::new(program) };
    command.args(&forwarded.args).current_dir(&forwarded.cwd);
    command.env(DELEGATE_BROKERED, "1").envs(TEMP_DIRS.map(|name| (name, &parent.spec.scratch.temp)));
    die_with_parent(&mut command);
    let mut child = command.stdin(stream()).stdout(stream()).stderr(stream()).spawn()?;
    drop(command);

    // The client says nothing more, so this returns only if it dies, which cancels the command as it would its own.
    let (mut watched, pid) = (client.try_clone()?, rustix::process::Pid::from_child(&child));
    std::thread::spawn(move || {
        watched.read(&mut [0]).map(|_| rustix::process::kill_process(pid, rustix::process::Signal::TERM))
    });
    let exit_code = child.wait()?.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1);
    client.write_all(&[exit_code])
}

/// The agent controls the repository that the command runs git in, so the command is not trusted with the rest.
fn rules(Parent { spec: parent, store, .. }: &Parent, forwarded: &ForwardedCommand) -> io::Result<Rules> {
    let host = Host::current().map_err(io::Error::other)?;
    let config = Config::load(&host).map_err(io::Error::other)?;
    let profiles = config.settings.profiles.environments(&host);
    let mut state = Vec::new();
    for name in config.engine_names() {
        let Ok(adapter) = config.adapter(name, Code::InvalidEngine) else { continue };
        let engine = config.engine(adapter).map_err(io::Error::other)?;
        // An MCP server may yet be asked for any engine that is installed.
        let is_installed = || Program::find(adapter, &engine, &host, false).0.path.is_some();
        let names_it = |word: &str| word == adapter.name || (word == "mcp" && is_installed());
        let is_named = forwarded.args.iter().any(|word| word.to_string_lossy().split([',', ':', '=']).any(names_it));
        let hosts = profiles.iter().map(|variables| host.clone().with_variables(variables)).chain([host.clone()]);
        // A folder that is missing is created, which is only right for a harness that is about to run.
        state.extend(hosts.flat_map(|host| engine.harness.state_dirs(&host)).filter(|dir| is_named || dir.is_dir()));
    }
    state.extend((!parent.read_only).then(|| crate::plan::data_home(&config, &host)));
    let mut writable = parent.reach();
    writable.push(host.cache);
    // Only this project's records.
    if let Some(store) = store {
        writable.push(store.section("runs")?.path().with_file_name(""));
        writable.extend(mirror::create(&store.checkout.root, &[]).map(|mirror| mirror.path().to_owned()));
    }
    Ok(Rules { writable, state, protected: vec![parent.source.root.clone()], temp: parent.scratch.temp.clone() })
}
