//! Random features: f(x) = Σ aₖ·ψₖ(x)/√N, with fixed random ψₖ and least-squares coefficients.
//!
//! The ψₖ are scaled so that the mean of ψₖ(x)·ψₖ(x′) tends to a kernel. ‖a‖ then tends to that kernel's norm.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, get_global_parallelism};
use lip_autodiff::random;
use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Solutions, checks, jacobian};
use crate::Result;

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
        let first_half = block.get_mut(.., ..directions.ncols());
        matmul(first_half, Accum::Replace, inputs, directions, 1.0, get_global_parallelism());
        match self.kind {
            FeatureKind::Fourier { .. } => spread_waves(&mut block, order),
            FeatureKind::Relu => block.par_col_iter_mut().for_each(|column| {
                column.iter_mut().for_each(|value| match order {
                    Order::Value => *value = value.max(0.0),
                    Order::Slope => *value = f64::from(*value > 0.0),
                })
            }),
        }
        checks::require(block.is_all_finite(), "the features of the inputs", "finite")?;
        let whole_groups = block.ncols() == range.len();
        Ok(if whole_groups { block } else { block.subcols(range.start % group, range.len()).to_owned() })
    }
}

/// Turns the phases in the block's first half into pairs of a cosine and a sine, or of their slopes.
fn spread_waves(block: &mut Mat<f64>, order: Order) {
    for index in (1..block.ncols() / 2).rev() {
        let (phases, mut pair) = block.two_cols_mut(index, 2 * index);
        pair.copy_from(phases);
    }
    block.par_col_chunks_mut(2).for_each(|pair| {
        let (first, second) = pair.two_cols_mut(0, 1);
        for (first, second) in first.iter_mut().zip(second.iter_mut()) {
            let (sin, cos) = first.sin_cos();
            (*first, *second) = match order {
                Order::Value => (SQRT_2 * cos, SQRT_2 * sin),
                Order::Slope => (-SQRT_2 * sin, SQRT_2 * cos),
            };
        }
    });
}
