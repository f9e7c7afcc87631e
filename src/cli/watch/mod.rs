//! `watch`: the runs of every project on one screen.
//!
//! It wakes for a key, a signal, a launch or the end of an action and, only while some run is live, a few times a second.

mod board;
mod draw;

use std::io::IsTerminal;
use std::io::Write;

use ratatui::Terminal;
use ratatui::backend::TermionBackend;
use ratatui::termion::cursor;
use ratatui::termion::event::Key;
use ratatui::termion::input::TermRead;
use ratatui::termion::raw::IntoRawMode;
use ratatui::termion::screen::{IntoAlternateScreen, ToMainScreen};
use rustix::termios;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::board::{Board, Done};
use super::prelude::*;
use crate::process::block_on;
use crate::store::watchers;
use crate::threads::detach;

const LIVE_INTERVAL: Duration = Duration::from_millis(500);

enum Input {
    Key(Key),
    /// The terminal is gone.
    End,
    Done(Done),
}

pub fn run(app: &App) -> Result<Reply> {
    if app.presenter.format == Format::Json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(err!(NoTerminal, "watch needs a terminal, and has no JSON")
            .hint("`delegate ps --all` lists what is running, and `delegate logs --follow` follows one run."));
    }
    let project = app.project()?;
    block_on(async {
        let launches = watchers::listen(&project.host).context(Code::NoTerminal, "cannot listen for launches")?;
        let (sender, inputs) = mpsc::unbounded_channel();
        let mut board = Board::new(project, &app.presenter, sender.clone())?;
        let _ = detach(move || {
            // A byte that is no key is an error too, and a terminal that has hung up gives nothing else.
            let keys = io::stdin().keys().take_while(|key| !key.as_ref().is_err_and(|it| it.raw_os_error().is_some()));
            keys.flatten().map(Input::Key).chain([Input::End]).try_for_each(|input| sender.send(input).ok())
        });
        show(&mut board, inputs, launches).await.context(Code::NoTerminal, "cannot draw on the terminal")?;
        board.finish_actions();
        Ok(Reply::exit(0))
    })
}

/// The terminal is put back as it was when this returns, however it does.
async fn show(
    board: &mut Board<'_>,
    mut inputs: mpsc::UnboundedReceiver<Input>,
    mut launches: tokio::net::unix::pipe::Receiver,
) -> io::Result<()> {
    let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup(), SignalKind::quit()];
    let mut stops = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    let mut resizes = signal(SignalKind::window_change())?;
    restore_on_panic()?;
    let mut terminal = Terminal::new(TermionBackend::new(io::stdout().into_raw_mode()?.into_alternate_screen()?))?;
    let mut ticks = tokio::time::interval(LIVE_INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    terminal.draw(|frame| draw::draw(frame, board))?;
    board.add_older_open_runs();
    loop {
        terminal.draw(|frame| draw::draw(frame, board))?;
        let (stopped, mut news) =
            (futures_util::future::select_all(stops.iter_mut().map(|it| Box::pin(it.recv()))), [0; 256]);
        tokio::select! {
            input = inputs.recv() => match input {
                Some(Input::Key(key)) if board.press(key) => {}
                Some(Input::Done(done)) => {
                    board.take(done);
                    // An action may have printed a notice.
                    terminal.resize(terminal.size()?.into())?;
                }
                _ => return Ok(()),
            },
            _ = stopped => return Ok(()),
            _ = resizes.recv() => {}
            _ = launches.read(&mut news) => board.list_again(),
            _ = ticks.tick(), if board.has_live_run() => board.read_live_runs(),
        }
    }
}

/// A release build does not unwind, so no guard would be dropped.
fn restore_on_panic() -> io::Result<()> {
    let (modes, report) = (termios::tcgetattr(io::stdout())?, std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        let _ = write!(io::stdout(), "{ToMainScreen}{}", cursor::Show).and_then(|()| io::stdout().flush());
        let _ = termios::tcsetattr(io::stdout(), termios::OptionalActions::Now, &modes);
        report(panic);
    }));
    Ok(())
}
