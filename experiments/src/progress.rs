//! Progress on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Seconds between the lines that stand in for the bar in a log file.
const LOG_INTERVAL: u64 = 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line above any bar. A log that cannot be written is no reason to stop.
pub fn say(line: impl Display) {
    let line = printable(&line.to_string()) + "\n";
    _ = BARS.suspend(|| std::io::stderr().write_all(line.as_bytes()));
}

/// Text without the characters that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    lines_logged: AtomicU64,
}

impl Progress {
    /// `work` may be in any unit that grows with time.
    pub fn new(label: String, work: u64) -> Self {
        let left = |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            _ = text.write_str(&time_left(state.elapsed(), state.fraction().into()));
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {left}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).with_key("left", left);
        let bar = ProgressBar::new(work)
            .with_style(style)
            .with_message(label)
            .with_finish(ProgressFinish::AndClear);
        Self { bar: BARS.add(bar), start: Instant::now(), lines_logged: AtomicU64::new(0) }
    }

    pub fn advance(&self, work: u64) {
        self.bar.inc(work);
        let due = self.start.elapsed().as_secs() / LOG_INTERVAL;
        if self.lines_logged.fetch_max(due, Ordering::Relaxed) < due && !std::io::stderr().is_terminal() {
            let done = self.bar.position() as f64 / self.bar.length().unwrap_or(0).max(1) as f64;
            let left = time_left(self.start.elapsed(), done.min(1.0));
            say(format_args!("{} {:.0}%, {left}", self.bar.message(), 100.0 * done.min(1.0)));
        }
    }
}

/// From the whole time so far: the rate of a single run or measurement says little of the others.
fn time_left(elapsed: Duration, done: f64) -> String {
    match Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 - done) / done) {
        Ok(left) => format!("{} left", HumanDuration(left)),
        Err(_) => "starting".into(),
    }
}
