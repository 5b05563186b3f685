//! Kernel regression, f(x) = Σ αⱼ·k(x, xⱼ): the limit of infinitely many random features.

use std::f64::consts::PI;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, get_global_parallelism};
use rayon::prelude::*;

use super::least_squares::{inner_product, solve, solve_gram};
use super::nested::blocks;
use super::{FeatureKind, checks, jacobian};
use crate::Result;

/// What [`RandomFeatures::fit`](super::RandomFeatures::fit) tends to as the count grows.
#[derive(Clone, Debug)]
pub struct KernelModel {
    kind: FeatureKind,
    centres: Mat<f64>,
    dual: Mat<f64>,
    norm: f64,
}

/// An input x and a centre c, as far as the kernels depend on them.
#[derive(Clone, Copy)]
struct Pair {
    product: f64,
    input_norm: f64,
    centre_norm: f64,
}

impl KernelModel {
    /// The f of least norm that minimises ‖f(X) − Y‖²/n + ridge·‖f‖². Without a ridge it interpolates.
    pub fn fit(kind: FeatureKind, inputs: MatRef<f64>, targets: MatRef<f64>, ridge: f64) -> Result<Self> {
        checks::training_set(inputs, targets)?;
        checks::ridge(ridge)?;
        kind.check()?;
        let penalty = ridge * inputs.nrows() as f64;
        let mut gram = pairwise(inputs, inputs, &|pair| pair.kernel(kind))?;
        let dual = match solve_gram(&mut gram, targets, penalty) {
            Some(dual) => dual,
            None => {
                let shifted = &gram + Mat::<f64>::identity(gram.nrows(), gram.nrows()) * penalty;
                solve(shifted.as_ref(), targets, 0.0)?
            }
        };
        let norm = inner_product(dual.as_ref(), (gram * &dual).as_ref()).max(0.0).sqrt();
        Ok(Self { kind, centres: inputs.to_owned(), dual, norm })
    }

    /// ‖f‖ = √tr(αᵀKα), the limit of the coefficients' norm.
    pub fn norm(&self) -> f64 {
        self.norm
    }

    /// The outputs, with a row for each input.
    pub fn predict(&self, inputs: MatRef<f64>) -> Result<Mat<f64>> {
        checks::inputs(inputs, self.centres.ncols())?;
        let mut outputs = Mat::zeros(inputs.nrows(), self.dual.ncols());
        for rows in blocks(0..inputs.nrows()) {
            let kernel = pairwise(self.centres.as_ref(), inputs.get(rows.clone(), ..), &|pair| {
                pair.kernel(self.kind)
            })?;
            outputs.get_mut(rows, ..).copy_from(kernel.transpose() * &self.dual);
        }
        Ok(outputs)
    }

    /// ‖∂f/∂x‖₂ at each input.
    pub fn jacobian_norms(&self, inputs: MatRef<f64>) -> Result<Vec<f64>> {
        checks::inputs(inputs, self.centres.ncols())?;
        let (centres, outputs) = (self.centres.as_ref(), self.dual.ncols());
        let mut norms = Vec::new();
        for batch in jacobian::batches(inputs) {
            let along_centres = pairwise(centres, batch, &|pair| pair.gradient(self.kind).0)?;
            let along_input =
                self.dual.transpose() * pairwise(centres, batch, &|pair| pair.gradient(self.kind).1)?;
            let weights = Mat::from_fn(centres.nrows(), batch.nrows() * outputs, |centre, column| {
                along_centres[(centre, column / outputs)] * self.dual[(centre, column % outputs)]
            });
            let own_parts = Mat::from_fn(batch.ncols(), weights.ncols(), |axis, column| {
                along_input[(column % outputs, column / outputs)] * batch[(column / outputs, axis)]
            });
            norms.extend(jacobian::norms((centres.transpose() * weights + own_parts).as_ref(), outputs)?);
        }
        Ok(norms)
    }
}

impl Pair {
    fn kernel(self, kind: FeatureKind) -> f64 {
        let Self { product, input_norm, centre_norm } = self;
        match kind {
            FeatureKind::Fourier { bandwidth } => {
                let squared_distance = input_norm.powi(2) + centre_norm.powi(2) - 2.0 * product;
                (-squared_distance.max(0.0) / (2.0 * bandwidth.powi(2))).exp()
            }
            // k is homogeneous in x, so k = ⟨∂k/∂x, x⟩.
            FeatureKind::Relu => {
                let (along_centre, along_input) = self.gradient(kind);
                along_centre * product + along_input * input_norm.powi(2)
            }
        }
    }

    /// The (p, q) with ∂k/∂x = p·c + q·x.
    fn gradient(self, kind: FeatureKind) -> (f64, f64) {
        let Self { product, input_norm, centre_norm } = self;
        match kind {
            FeatureKind::Fourier { bandwidth } => {
                let slope = self.kernel(kind) / bandwidth.powi(2);
                (slope, -slope)
            }
            FeatureKind::Relu if input_norm * centre_norm == 0.0 => (0.0, 0.0),
            FeatureKind::Relu => {
                let angle = (product / (input_norm * centre_norm)).clamp(-1.0, 1.0).acos();
                (1.0 - angle / PI, angle.sin() * centre_norm / (PI * input_norm))
            }
        }
    }
}

/// A row for each centre and a column for each input.
fn pairwise(
    centres: MatRef<f64>,
    inputs: MatRef<f64>,
    value: &(dyn Fn(Pair) -> f64 + Sync),
) -> Result<Mat<f64>> {
    let (centre_norms, input_norms) = (row_norms(centres), row_norms(inputs));
    let mut matrix = checks::zeros(centres.nrows(), inputs.nrows())?;
    matmul(&mut matrix, Accum::Replace, centres, inputs.transpose(), 1.0, get_global_parallelism());
    matrix.par_col_iter_mut().zip(input_norms).for_each(|(column, input_norm)| {
        for (entry, &centre_norm) in column.iter_mut().zip(&centre_norms) {
            *entry = value(Pair { product: *entry, input_norm, centre_norm });
        }
    });
    checks::require(matrix.is_all_finite(), "the kernel of the inputs", "finite")?;
    Ok(matrix)
}

/// A column at a time, which is how the values lie in memory.
fn row_norms(matrix: MatRef<f64>) -> Vec<f64> {
    let mut squares = vec![0.0; matrix.nrows()];
    for column in matrix.col_iter() {
        squares.iter_mut().zip(column.iter()).for_each(|(sum, value)| *sum += value * value);
    }
    squares.into_iter().map(f64::sqrt).collect()
}
