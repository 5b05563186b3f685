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
mod lanes;
mod measure;
mod overrides;
mod plot;
mod preset;
#[cfg(feature = "pretrained")]
mod pretrained;
mod progress;
mod results;
mod store;
mod sweep;
mod translation;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
pub use figures::Name as Figure;

/// The whole of a figure's binary.
pub fn figure_main(figure: Figure) -> ExitCode {
    let command = figures::Arguments::command().name(figure.file_stem()).about(figure.title());
    let arguments =
        figures::Arguments::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    exit_code(figure.make(&arguments))
}

/// The whole of the `lip` binary.
pub fn lip_main() -> ExitCode {
    exit_code(commands::Command::parse().run())
}

fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    match result {
        // The reader of a pipe, such as `head`, has all that it wants.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) =>
        {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
