//! The list of figures, with what draws each and the flags that it takes.

use anyhow::{Result, ensure};
use clap::CommandFactory;

use super::{
    Arguments, Drawing, Study, correlation, curves, descent, distance, epochs, table, theorems, translation,
};
use crate::device::DeviceChoice;
use crate::translation::TextOverrides;

/// What can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
#[allow(missing_docs, reason = "`definition` says what each shows")]
pub enum Name {
    Fig1,
    Fig2,
    Fig3,
    Fig4,
    Fig5,
    Fig6,
    Fig7,
    Fig8,
    Fig9,
    Fig10,
    Fig11,
    Table1,
    Theorems,
    RandomFeatures,
    Linear,
    Shallow,
    Trees,
    DeepDoubleDescent,
}

type Draw = fn(&mut Study) -> Result<Drawing>;

/// The flags that only some figures take. Those that train take the ones that say where, too.
type Flags = &'static [&'static str];
const TRAINING: Flags = &["device", "dry-run", "slurm"];
const ON_IMAGES: &[Flags] =
    &[TRAINING, &["networks", "datasets", "noise", "samples", "epochs", "rate", "keep-checkpoints"]];
const ON_TEXT: &[Flags] = &[TRAINING, &["datasets", "noise", "samples", "rate", TEXT_FLAGS]];
const TEXT_FLAGS: &str = "text";

impl Name {
    pub(crate) fn file_stem(self) -> String {
        crate::value_name(&self)
    }

    pub(crate) fn command(self) -> clap::Command {
        Arguments::command().name(self.file_stem()).about(self.definition().0)
    }

    /// Its title, what draws it, and the optional flags that it takes.
    pub(super) fn definition(self) -> (&'static str, Draw, &'static [Flags]) {
        match self {
            Self::Fig1 => {
                ("Figure 1. Error and the empirical Lipschitz constant", curves::double_descent, ON_IMAGES)
            }
            Self::Fig2 => {
                ("Figure 2. An upper bound on the Lipschitz constant", curves::upper_bound, ON_IMAGES)
            }
            Self::Fig3 => {
                ("Figure 3. The loss's input gradient and mean curvature", curves::mean_curvature, ON_IMAGES)
            }
            Self::Fig4 => (
                "Figure 4. The Lipschitz constant over epochs and off the data",
                epochs::curves_and_probes,
                ON_IMAGES,
            ),
            Self::Fig5 => {
                ("Figure 5. Each layer's distance from initialisation", distance::heat_maps, ON_IMAGES)
            }
            Self::Fig6 => {
                ("Figure 6. The Hessian's extreme eigenvalues", curves::extreme_curvature, ON_IMAGES)
            }
            Self::Fig7 => {
                ("Figure 7. The largest eigenvalue of the gradient noise", curves::gradient_noise, ON_IMAGES)
            }
            Self::Fig8 => {
                ("Figure 8. Translation: error and the input gradient", translation::figure, ON_TEXT)
            }
            Self::Fig9 => (
                "Figure 9. The Lipschitz constant and error over width and epoch",
                epochs::heat_maps,
                ON_IMAGES,
            ),
            Self::Fig10 => {
                ("Figure 10. The Lipschitz constant against curvature", correlation::scatter_plots, ON_IMAGES)
            }
            Self::Fig11 => ("Figure 11. Prediction confidence", curves::confidence, ON_IMAGES),
            Self::Table1 => (
                "Table 1. Parameter counts on CIFAR-10",
                table::parameter_counts,
                &[&["networks", "datasets", "device"]],
            ),
            Self::Theorems => {
                ("The paper's statements: left side over right side", theorems::ratios, ON_IMAGES)
            }
            Self::RandomFeatures => (
                "Double descent of random features",
                descent::random_features::figure,
                &[&["networks", "datasets", "noise", "samples", "ridge"]],
            ),
            Self::Linear => ("Double descent of linear regression", descent::linear::figure, &[&["trials"]]),
            Self::Shallow => {
                ("Double descent of a network with one hidden layer", descent::shallow::figure, ON_IMAGES)
            }
            Self::Trees => (
                "Double descent of trees and their ensembles",
                descent::trees::figure,
                &[&["networks", "datasets", "noise", "members"]],
            ),
            Self::DeepDoubleDescent => {
                ("Double descent over width, epochs and samples", descent::deep::figure, ON_IMAGES)
            }
        }
    }

    /// Refuses a flag that would have no effect.
    pub(super) fn check_flags(self, arguments: &Arguments) -> Result<()> {
        let taken = self.definition().2.concat();
        let Arguments { samples, keep_checkpoints, venue, overrides, text, .. } = arguments;
        let own = [
            ("samples", samples.is_some()),
            ("keep-checkpoints", *keep_checkpoints),
            ("device", matches!(venue.device, Some(DeviceChoice::Cuda(_)))),
            ("dry-run", venue.dry_run),
            ("slurm", venue.slurm.slurm),
        ];
        for (flag, given) in overrides.optional_flags().into_iter().chain(own) {
            ensure!(!given || taken.contains(&flag), "--{flag} does not apply to {}", self.file_stem());
        }
        ensure!(
            taken.contains(&TEXT_FLAGS) || *text == TextOverrides::default(),
            "the flags for text only apply to fig8"
        );
        Ok(())
    }
}
