//! The subcommands of `lip`.

mod measure;
mod selection;
mod self_test;
mod spectrum;
mod train;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::device::DeviceChoice;
use crate::{bench, figures};

/// Train networks, and measure how smooth and how sharp they are
#[derive(clap::Parser)]
#[command(name = "lip", version)]
pub enum Command {
    /// Train one network into a folder, or go on with a run that was stopped
    Train(train::Arguments),
    /// Measure a run, a file of weights, or a pretrained model
    Measure(measure::Arguments),
    /// Draw the eigenvalue density of the Hessian, or of another curvature matrix
    Spectrum(spectrum::Arguments),
    /// Make any figure, as its own binary does
    Figure {
        name: figures::Name,
        #[command(flatten)]
        arguments: figures::Arguments,
    },
    /// Time the inner loops, and print a line of JSON for each case
    Bench {
        /// JOB:NETWORK:WIDTH[:CLASSES], where JOB is train, evaluate, lipschitz, hvp or trace; or sweep:NETWORK:FIRST-LAST
        #[arg(required = true)]
        cases: Vec<bench::Case>,
        /// The time to spend on each case
        #[arg(long, default_value_t = 1.0)]
        seconds: f64,
        /// Where to run: cpu, cuda or cuda:N
        #[arg(long, default_value_t)]
        device: DeviceChoice,
    },
    /// Check every kernel and pass of a device against float64 on the CPU
    SelfTest {
        /// What to check: cpu, cuda or cuda:N
        #[arg(long, default_value_t)]
        device: DeviceChoice,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => arguments.run(),
            Self::Measure(arguments) => arguments.run(),
            Self::Spectrum(arguments) => arguments.run(),
            Self::Figure { name, arguments } => name.make(&arguments),
            Self::SelfTest { device } => self_test::run(device),
            Self::Bench { cases, seconds, device } => {
                let budget = Duration::try_from_secs_f64(seconds).context("--seconds")?;
                let lanes = device.lanes()?;
                cases.iter().try_for_each(|case| {
                    let line = serde_json::json!({ "case": case.text, "ms": case.time(&lanes, budget)? });
                    Ok(writeln!(std::io::stdout(), "{line}")?)
                })
            }
        }
    }
}
