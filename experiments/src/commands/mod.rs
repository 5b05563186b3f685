//! The subcommands of `lip`.

mod measure;
mod plot;
mod selection;
mod self_test;
mod spectrum;
mod status;
mod sweep;
mod train;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::device::DeviceChoice;
use crate::preset::{Part, Preset};
use crate::{bench, figures, report, store};

/// Train networks, and measure how smooth and how sharp they are
#[derive(clap::Parser)]
#[command(name = "lip", version)]
pub enum Command {
    /// Train one network into a folder, or go on with a run that was stopped
    Train(train::Arguments),
    /// Measure a run, a file of weights, or a pretrained model
    Measure(measure::Arguments),
    /// Train and measure the runs of a study file, and draw them
    Sweep(sweep::Arguments),
    /// Print a preset's study file, to start one's own from
    Preset {
        #[arg(value_enum, default_value_t)]
        preset: Preset,
        /// Which of its files
        #[arg(long, value_enum, default_value_t)]
        part: Part,
    },
    /// List a store's runs: done, running, stopped, failed or diverged
    Status(status::Arguments),
    /// Draw stored metrics against width, epoch or another setting
    Plot(plot::Arguments),
    /// Write one HTML page with every figure of a store
    Report {
        /// The store. The page is its report.html
        #[arg(long, default_value = "results")]
        out: PathBuf,
        /// The page's heading
        #[arg(long, default_value = "Smoothness and sharpness")]
        title: String,
    },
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
        /// JOB:NETWORK:WIDTH[:CLASSES[:SIDE[:SAMPLES]]], where JOB is train, evaluate, lipschitz, hvp, trace or noise;
        /// sweep:NETWORK:FIRST-LAST; or peak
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
    /// Print a shell's completions
    Completions {
        shell: clap_complete::Shell,
        /// For this figure's binary, and not for lip
        figure: Option<figures::Name>,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => arguments.run(),
            Self::Measure(arguments) => arguments.run(),
            Self::Sweep(arguments) => arguments.run(),
            Self::Preset { preset, part } => Ok(write!(std::io::stdout(), "{}", preset.text(part))?),
            Self::Status(arguments) => arguments.run(),
            Self::Plot(arguments) => arguments.run(),
            Self::Report { out, title } => {
                let path = out.join("report.html");
                store::write(&path, report::page(&out, &title)?.as_bytes())?;
                Ok(writeln!(std::io::stdout(), "{}", path.display())?)
            }
            Self::Completions { shell, figure } => {
                let (mut command, mut script) =
                    (figure.map_or_else(Self::command, figures::Name::command), Vec::new());
                let name = command.get_name().to_owned();
                clap_complete::generate(shell, &mut command, name, &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
            Self::Spectrum(arguments) => arguments.run(),
            Self::Figure { name, arguments } => name.make(&arguments),
            Self::SelfTest { device } => self_test::run(device),
            Self::Bench { cases, seconds, device } => {
                let budget = Duration::try_from_secs_f64(seconds).context("--seconds")?;
                let lanes = device.lanes()?;
                cases.iter().try_for_each(|case| {
                    let line = serde_json::to_string(&case.time(&lanes, budget)?)?;
                    Ok(writeln!(std::io::stdout(), "{line}")?)
                })
            }
        }
    }
}
