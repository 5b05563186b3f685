//! Sweeps and figures on double descent and the Lipschitz constant of deep networks.
//!
//! This crate is the code behind the binaries `fig1`…`fig11`, `table1`, `theorems` and `lip`. A figure names
//! the measurements that it needs of each setting; a sweep trains and measures whatever the store lacks.

mod bench;
mod commands;
mod data;
mod device;
mod download;
mod figures;
mod jobs;
mod lanes;
mod measure;
mod overrides;
mod plot;
mod preset;
#[cfg(feature = "pretrained")]
mod pretrained;
mod progress;
mod report;
mod results;
mod row;
mod setting;
mod span;
mod store;
mod study;
mod sweep;
mod table;
mod translation;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, ValueEnum};
pub use figures::Name as Figure;

/// The whole of a figure's binary.
pub fn figure_main(figure: Figure) -> ExitCode {
    let arguments = figures::Arguments::from_arg_matches(&figure.command().get_matches())
        .unwrap_or_else(|error| error.exit());
    exit_code(figure.make(&arguments))
}

/// The whole of the `lip` binary.
pub fn lip_main() -> ExitCode {
    exit_code(commands::Command::parse().run())
}

/// What the command line calls a value.
fn value_name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    // The reader of a pipe, such as `head`, has all that it wants.
    let is_closed_pipe = |error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe;
    match result {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
