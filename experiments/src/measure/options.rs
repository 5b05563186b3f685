//! How measurements are made.

use std::num::NonZeroUsize;

use clap::{Args, FromArgMatches, ValueEnum};
use lip_curvature::estimators::IterationOptions;
use lip_curvature::{LipschitzMethod, LipschitzOptions, TraceMethod};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize, Args)]
#[command(next_help_heading = "Methods")]
pub struct Options {
    /// Measure on a random subset of this many samples, and report the sampling error
    #[arg(long)]
    pub samples: Option<NonZeroUsize>,
    /// Restrict the curvature and noise metrics to these layers
    #[arg(long, value_delimiter = ',')]
    pub layers: Vec<String>,
    /// Fixes the subset, the probes and the iterations' starts
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// An eigenvalue's residual, relative to the largest magnitude
    #[arg(long, default_value_t = 1e-4)]
    pub tolerance: f64,
    /// The most products for an eigenvalue
    #[arg(long, default_value_t = 300)]
    pub max_products: usize,
    /// How traces are found
    #[arg(long, value_enum, default_value_t)]
    trace: TraceChoice,
    /// The standard error that `--trace auto` must reach, as a share of the trace
    #[arg(long, default_value_t = 0.01)]
    trace_error: f64,
    /// Probes for `--trace sampled` [default: 2] and `--trace hutchinson` [default: 100]
    #[arg(long)]
    probes: Option<usize>,
    /// How each Jacobian's norm is found
    #[arg(long, value_enum, default_value_t)]
    jacobian: JacobianChoice,
    /// The most parameters for which hessian_min_nonzero forms the dense Hessian
    #[arg(long, default_value_t = 3000)]
    pub dense_limit: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ValueEnum)]
enum TraceChoice {
    #[default]
    Auto,
    Exact,
    Sampled,
    Hutchinson,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ValueEnum)]
enum JacobianChoice {
    #[default]
    Auto,
    Exact,
    GolubKahan,
    Power,
}

impl Options {
    /// What `lip measure` does without any option.
    pub fn standard() -> anyhow::Result<Self> {
        Ok(Self::from_arg_matches(&Self::augment_args(clap::Command::new("")).try_get_matches_from([""])?)?)
    }

    pub(super) fn iteration(&self) -> IterationOptions {
        IterationOptions {
            tolerance: self.tolerance,
            max_products: self.max_products,
            seed: self.seed,
            ..Default::default()
        }
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let takes_probes = matches!(self.trace, TraceChoice::Sampled | TraceChoice::Hutchinson);
        anyhow::ensure!(
            takes_probes || self.probes.is_none(),
            "--probes needs --trace sampled or --trace hutchinson"
        );
        Ok(())
    }

    pub(super) fn trace(&self) -> TraceMethod {
        match self.trace {
            TraceChoice::Auto => TraceMethod::Auto { relative_error: self.trace_error },
            TraceChoice::Exact => TraceMethod::Exact,
            TraceChoice::Sampled => TraceMethod::Sampled { probes: self.probes.unwrap_or(2) },
            TraceChoice::Hutchinson => TraceMethod::Hutchinson { probes: self.probes.unwrap_or(100) },
        }
    }

    pub(super) fn lipschitz(&self) -> LipschitzOptions {
        let method = match self.jacobian {
            JacobianChoice::Auto => LipschitzMethod::Auto,
            JacobianChoice::Exact => LipschitzMethod::Exact,
            JacobianChoice::GolubKahan => LipschitzMethod::GolubKahan,
            JacobianChoice::Power => LipschitzMethod::Power,
        };
        LipschitzOptions { method, seed: self.seed, ..Default::default() }
    }
}
