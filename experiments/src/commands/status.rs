//! `lip status`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::progress::printable;
use crate::store::{self, Folder, RECORD, Record, Spec, Status};
use crate::sweep::RunSpec;
use crate::translation::TextRunSpec;

#[derive(clap::Args)]
pub struct Arguments {
    /// The store, or the folder of one run
    #[arg(long, default_value = "results")]
    out: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Done,
    Running,
    /// Unfinished, and no process has it.
    Stopped,
    Failed,
    Diverged,
    Unreadable,
}

struct Line {
    state: State,
    folder: Folder,
    /// Rounds done, of those asked for.
    rounds: String,
    text: String,
}

impl State {
    const ALL: [Self; 6] =
        [Self::Done, Self::Running, Self::Stopped, Self::Failed, Self::Diverged, Self::Unreadable];

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let out = &self.out;
        ensure!(out.is_dir(), "there is no folder {}", out.display());
        let mut lines: Vec<_> = shelf::<RunSpec>(out)?.chain(shelf::<TextRunSpec>(out)?).collect();
        if out.join(RECORD).exists() {
            lines.push(if Record::<TextRunSpec>::read(&Folder::new(out)).is_ok() {
                line::<TextRunSpec>(out)
            } else {
                line::<RunSpec>(out)
            });
        }
        // A shorter name has a smaller width.
        lines.sort_by_cached_key(|line| {
            let name = line.folder.name();
            (line.state, name.split('-').next().map(String::from), name.len(), line.text.clone())
        });
        let mut stdout = std::io::stdout().lock();
        for Line { state, folder, rounds, text } in &lines {
            writeln!(
                stdout,
                "{}",
                printable(&format!("{:<10} {:<32} {rounds:>11}  {text}", state.name(), folder.name()))
            )?;
        }
        let count = |state| {
            format!("{} {}", lines.iter().filter(|line| line.state == state).count(), State::name(state))
        };
        Ok(writeln!(stdout, "{}", State::ALL.map(count).join(", "))?)
    }
}

fn shelf<S: Spec>(out: &Path) -> Result<impl Iterator<Item = Line>> {
    Ok(store::entries(&out.join(S::SHELF))?
        .into_iter()
        .filter(|path| path.is_dir())
        .map(|folder| line::<S>(&folder)))
}

fn line<S: Spec>(path: &Path) -> Line {
    let folder = Folder::new(path);
    let (is_running, failure) = (folder.is_locked(), folder.failure());
    let (state, rounds, mut text) = match Record::<S>::read(&folder) {
        Ok(record) => {
            let (state, remark) = match record.status {
                Status::Complete if !folder.has_whole(record.spec.rounds(), &record) => {
                    (State::Unreadable, ": its last weights are damaged or missing".into())
                }
                Status::Complete => (State::Done, String::new()),
                Status::Unfinished => (State::Stopped, String::new()),
                Status::Diverged(round) => (State::Diverged, format!(": in {} {round}", S::ROUND)),
            };
            (
                state,
                format!("{}/{}", record.history.len(), record.spec.rounds()),
                format!("{}{remark}", record.spec),
            )
        }
        // It was killed, or failed, before it could write its record.
        Err(_) if !path.join(RECORD).exists() => (State::Stopped, String::new(), "not begun".into()),
        Err(error) => (State::Unreadable, String::new(), format!("{error:#}")),
    };
    text.extend(failure.iter().map(|failure| format!(": {failure}")));
    let state = if is_running { State::Running } else { failure.map_or(state, |_| State::Failed) };
    Line { state, folder, rounds, text }
}
