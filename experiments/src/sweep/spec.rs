//! The settings of one run on examples.

use std::fmt;

use lip_models::NetworkSpec;
use lip_training::Settings;
use serde::{Deserialize, Serialize};

use crate::data::Provenance;
use crate::store::Spec;

/// The seed in `training` also draws the initial weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub network: NetworkSpec,
    pub data: Provenance,
    pub training: Settings,
    pub epochs: usize,
    /// Weight reuse: the narrower MLPs that were trained in turn, each starting from the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grown_from: Vec<usize>,
}

impl Spec for RunSpec {
    const SHELF: &'static str = "runs";
    const ROUND: &'static str = "epoch";

    fn stem(&self) -> String {
        format!("{}-{}", self.network.architecture.name(), self.network.width)
    }

    /// The data counts by its content, so it may move, and may not change unnoticed.
    fn identity(&self) -> impl Serialize {
        let ancestors: Vec<_> = self.grown_from.iter().map(|width| (width, self.epochs)).collect();
        (self.network, &self.data.sha256, self.data.outputs, self.training, ancestors)
    }

    fn rounds(&self) -> usize {
        self.epochs
    }

    fn set_rounds(&mut self, rounds: usize) {
        self.epochs = rounds;
    }
}

impl fmt::Display for RunSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { network, data: Provenance { spec, samples, .. }, training, .. } = self;
        let Settings { rate, batch_size, seed, .. } = training;
        let (source, noise) = (&spec.source, spec.noise);
        write!(
            f,
            "{network} on {samples} of {source}, noise {noise}, rate {rate}, batch {batch_size}, seed {seed}"
        )
    }
}
