//! Seeded random vectors, drawn on the host so that every device sees the same ones.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::vector::{Space, Vector, orthogonalize};

/// The distribution of a probe vector's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// ±1. One probe of the trace has variance 2 Σᵢ≠ⱼ Aᵢⱼ², the least of any independent entries.
    #[default]
    Rademacher,
    /// Standard normal. One probe of the trace has variance 2 Σᵢⱼ Aᵢⱼ².
    Gaussian,
}

pub(crate) struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        // A stream of our own: an operator built from the same seed must not contain the probes.
        generator.set_stream(u64::from_be_bytes(*b"estimate"));
        Self(generator)
    }

    pub fn vector<V: Vector>(&mut self, space: &Space<V>, probe: Probe) -> Result<V> {
        space.vector(|_| match probe {
            Probe::Rademacher => 2.0 * f64::from(self.0.random::<bool>()) - 1.0,
            Probe::Gaussian => self.0.sample(StandardNormal),
        })
    }

    pub fn block<V: Vector>(&mut self, space: &Space<V>, probe: Probe, count: usize) -> Result<Vec<V>> {
        (0..count).map(|_| self.vector(space, probe)).collect()
    }

    /// A uniformly distributed unit vector orthogonal to `basis`, which must not fill the space.
    pub fn direction<V: Vector>(&mut self, space: &Space<V>, basis: &[V]) -> Result<V> {
        let mut vector = self.vector(space, Probe::Gaussian)?;
        let (_, length) = orthogonalize(&mut vector, basis)?;
        Ok(vector.scaled(length.recip())?)
    }
}
