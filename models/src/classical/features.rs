//! Random features: f(x) = Σ aₖ·ψₖ(x)/√N, with fixed random ψₖ and least-squares coefficients.
//!
//! The ψₖ are scaled so that the mean of ψₖ(x)·ψₖ(x′) tends to a kernel. ‖a‖ then tends to that kernel's norm.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use lip_autodiff::random;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Solutions, checks, jacobian};
use crate::Result;

/// The inputs whose features one thread makes at a time, so that their products stay in its cache.
const TILE_ROWS: usize = 192;

/// A distribution of features, and with it the kernel that they tend to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureKind {
    /// √2·cos⟨v, x⟩ and √2·sin⟨v, x⟩ in turn, for v ~ N(0, I/σ²). The kernel is exp(−‖x − x′‖²/2σ²).
    Fourier {
        /// σ.
        bandwidth: f64,
    },
    /// √(2d)·max(⟨v, x⟩, 0) for v uniform on the unit sphere. At an angle θ between x and x′, the kernel is
    /// ‖x‖‖x′‖(sin θ + (π − θ)·cos θ)/π.
    Relu,
}

/// An endless sequence of random features. A model takes the first N.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RandomFeatures {
    /// Their distribution.
    pub kind: FeatureKind,
    /// Fixes the sequence.
    pub seed: u64,
}

/// Models on the first N of the same features, for several N. Every method answers for each in turn.
#[derive(Clone, Debug)]
pub struct FeatureModels {
    basis: Basis,
    /// a/√N, which multiplies the ψₖ themselves.
    solutions: Solutions,
}

#[derive(Clone, Debug)]
struct Basis {
    kind: FeatureKind,
    /// A column for each v, with the ReLU's factor.
    directions: Mat<f64>,
}

#[derive(Clone, Copy)]
enum Order {
    Value,
    /// The derivative in ⟨v, x⟩.
    Slope,
}

impl FeatureKind {
    pub(super) fn check(self) -> Result<()> {
        let Self::Fourier { bandwidth } = self else { return Ok(()) };
        checks::require(
            bandwidth > 0.0 && bandwidth.powi(2).is_normal(),
            "the bandwidth",
            "positive and finite",
        )
    }

    fn features_per_direction(self) -> usize {
        if self == Self::Relu { 1 } else { 2 }
    }
}

impl RandomFeatures {
    /// For each N of the rising `counts`, the a of least norm that minimises ‖f(X) − Y‖²/n + ridge·‖a‖².
    ///
    /// The work is shared between the counts, and memory grows with n² but not with n·N.
    pub fn fit(
        &self,
        inputs: MatRef<f64>,
        targets: MatRef<f64>,
        counts: &[usize],
        ridge: f64,
    ) -> Result<FeatureModels> {
        checks::training_set(inputs, targets)?;
        checks::ridge(ridge)?;
        let basis = self.draw(inputs.ncols(), checks::rising(counts, "the feature counts")?)?;
        let penalty = |count| ridge * inputs.nrows() as f64 * count as f64;
        let columns = |range| basis.columns(inputs, range, Order::Value);
        Ok(FeatureModels { solutions: Solutions::fit(&columns, targets, counts, &penalty)?, basis })
    }

    /// The n×N matrix of ψₖ(x)/√N for the first `count` features.
    pub fn matrix(&self, inputs: MatRef<f64>, count: usize) -> Result<Mat<f64>> {
        checks::inputs(inputs, inputs.ncols())?;
        let basis = self.draw(inputs.ncols(), checks::rising(&[count], "the feature counts")?)?;
        Ok(basis.columns(inputs, 0..count, Order::Value)? / (count as f64).sqrt())
    }

    fn draw(&self, dimension: usize, count: usize) -> Result<Basis> {
        self.kind.check()?;
        let mut directions = checks::zeros(dimension, count.div_ceil(self.kind.features_per_direction()))?;
        directions.par_col_iter_mut().enumerate().for_each(|(index, mut direction)| {
            let mut stream = random::stream(self.seed, "random features", index as u64);
            direction.as_mut().iter_mut().for_each(|value| *value = stream.sample(StandardNormal));
            let scale = match self.kind {
                FeatureKind::Fourier { bandwidth } => 1.0 / bandwidth,
                FeatureKind::Relu => (2.0 * dimension as f64).sqrt() / direction.norm_l2(),
            };
            direction.iter_mut().for_each(|value| *value *= scale);
        });
        Ok(Basis { kind: self.kind, directions })
    }
}

impl FeatureModels {
    /// The N×K coefficients a.
    pub fn coefficients(&self) -> Vec<Mat<f64>> {
        self.solutions.iter().map(|solution| solution * (solution.nrows() as f64).sqrt()).collect()
    }

    /// The outputs, with a row for each input.
    pub fn predict(&self, inputs: MatRef<f64>) -> Result<Vec<Mat<f64>>> {
        checks::inputs(inputs, self.basis.directions.nrows())?;
        self.solutions.apply(&|range| self.basis.columns(inputs, range, Order::Value), inputs.nrows())
    }

    /// ‖∂f/∂x‖₂ at each input. Their root mean square is the empirical Lipschitz constant.
    pub fn jacobian_norms(&self, inputs: MatRef<f64>) -> Result<Vec<Vec<f64>>> {
        let Basis { kind, directions } = &self.basis;
        checks::inputs(inputs, directions.nrows())?;
        let group = kind.features_per_direction();
        let mut norms = vec![Vec::new(); self.solutions.iter().len()];
        for batch in jacobian::batches(inputs) {
            let slopes = self.basis.columns(batch, 0..group * directions.ncols(), Order::Slope)?;
            let slopes = slopes.transpose().to_owned();
            for (solution, norms) in self.solutions.iter().zip(&mut norms) {
                // ∇f = Σ aₖ·ψₖ′·vₖ: first the weight of each direction, for each sample and output.
                let (count, outputs) = solution.shape();
                let mut weights = Mat::<f64>::zeros(count.div_ceil(group), batch.nrows() * outputs);
                weights.par_col_iter_mut().enumerate().for_each(|(column, weights)| {
                    let terms = slopes
                        .col_as_slice(column / outputs)
                        .iter()
                        .zip(solution.col(column % outputs).iter());
                    let mut terms = terms.map(|(slope, coefficient)| slope * coefficient);
                    weights.iter_mut().for_each(|weight| *weight = terms.by_ref().take(group).sum());
                });
                let gradients = directions.get(.., ..weights.nrows()) * weights;
                norms.extend(jacobian::norms(gradients.as_ref(), outputs)?);
            }
        }
        Ok(norms)
    }
}

impl Basis {
    fn columns(&self, inputs: MatRef<f64>, range: Range<usize>, order: Order) -> Result<Mat<f64>> {
        let group = self.kind.features_per_direction();
        let directions = self.directions.get(.., range.start / group..range.end.div_ceil(group));
        let mut block = checks::zeros(inputs.nrows(), group * directions.ncols())?;
        let tiles = block.par_row_chunks_mut(TILE_ROWS).zip(inputs.par_row_chunks(TILE_ROWS));
        tiles.try_for_each(|(tile, inputs)| self.fill(tile, inputs, directions, order))?;
        let whole_groups = block.ncols() == range.len();
        Ok(if whole_groups { block } else { block.subcols(range.start % group, range.len()).to_owned() })
    }

    fn fill(
        &self,
        mut tile: MatMut<f64>,
        inputs: MatRef<f64>,
        directions: MatRef<f64>,
        order: Order,
    ) -> Result<()> {
        let mut phases = checks::zeros(inputs.nrows(), directions.ncols())?;
        matmul(&mut phases, Accum::Replace, inputs, directions, 1.0, Par::Seq);
        checks::require(phases.is_all_finite(), "the features of the inputs", "finite")?;
        for direction in 0..directions.ncols() {
            let phases = phases.col_as_slice(direction);
            match self.kind {
                FeatureKind::Fourier { .. } => {
                    let (first, second) = tile.as_mut().two_cols_mut(2 * direction, 2 * direction + 1);
                    for ((first, second), phase) in first.iter_mut().zip(second.iter_mut()).zip(phases) {
                        let (sin, cos) = phase.sin_cos();
                        (*first, *second) = match order {
                            Order::Value => (SQRT_2 * cos, SQRT_2 * sin),
                            Order::Slope => (-SQRT_2 * sin, SQRT_2 * cos),
                        };
                    }
                }
                FeatureKind::Relu => {
                    for (value, &phase) in tile.as_mut().col_mut(direction).iter_mut().zip(phases) {
                        *value = match order {
                            Order::Value => phase.max(0.0),
                            Order::Slope => f64::from(phase > 0.0),
                        };
                    }
                }
            }
        }
        Ok(())
    }
}
