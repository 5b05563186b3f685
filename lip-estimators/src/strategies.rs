//! [proptest] strategies for matrices with a known spectrum, to test estimators and operators against.
//!
//! ```
//! use lip_estimators::exact_trace;
//! use lip_estimators::strategies::{spectrum, symmetric};
//! use proptest::prelude::*;
//!
//! proptest!(|(known in symmetric(spectrum(1..10)))| {
//!     let error = exact_trace(&known.matrix)?.value - known.trace();
//!     prop_assert!(error.abs() <= 1e-12 * known.norm());
//! });
//! ```

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// A symmetric matrix and the eigenvalues it was built from.
#[derive(Clone, Debug)]
pub struct KnownSymmetric {
    /// Q·Λ·Qᵀ for a random orthogonal Q.
    pub matrix: DMatrix<f64>,
    /// Λ, descending.
    pub eigenvalues: Vec<f64>,
}

impl KnownSymmetric {
    /// Rotates these eigenvalues by the orthogonal matrix of this seed.
    pub fn new(mut eigenvalues: Vec<f64>, seed: u64) -> Self {
        eigenvalues.sort_by(|a, b| b.total_cmp(a));
        let rotation =
            orthonormal(eigenvalues.len(), eigenvalues.len(), &mut ChaCha8Rng::seed_from_u64(seed));
        let matrix = compose(&rotation, &eigenvalues, &rotation);
        Self { matrix: (&matrix + matrix.transpose()) / 2.0, eigenvalues }
    }

    /// The sum of the eigenvalues.
    pub fn trace(&self) -> f64 {
        self.eigenvalues.iter().sum()
    }

    /// The spectral radius.
    pub fn norm(&self) -> f64 {
        self.eigenvalues.iter().fold(0.0, |norm, value| norm.max(value.abs()))
    }
}

/// A rectangular matrix and the singular values it was built from.
#[derive(Clone, Debug)]
pub struct KnownRectangular {
    /// U·Σ·Vᵀ for random orthonormal U and V.
    pub matrix: DMatrix<f64>,
    /// Σ, descending.
    pub singular_values: Vec<f64>,
}

impl KnownRectangular {
    /// A tall matrix with the magnitudes of `values` as singular values, and `extra_rows` more rows
    /// than columns.
    pub fn new(values: &[f64], extra_rows: usize, seed: u64) -> Self {
        let mut singular_values: Vec<f64> = values.iter().map(|value| value.abs()).collect();
        singular_values.sort_by(|a, b| b.total_cmp(a));
        let (columns, mut generator) = (values.len(), ChaCha8Rng::seed_from_u64(seed));
        let left = orthonormal(columns + extra_rows, columns, &mut generator);
        let right = orthonormal(columns, columns, &mut generator);
        Self { matrix: compose(&left, &singular_values, &right), singular_values }
    }
}

fn orthonormal(rows: usize, columns: usize, generator: &mut ChaCha8Rng) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |_, _| generator.sample::<f64, _>(StandardNormal)).qr().q()
}

fn compose(left: &DMatrix<f64>, values: &[f64], right: &DMatrix<f64>) -> DMatrix<f64> {
    left * DMatrix::from_diagonal(&DVector::from_column_slice(values)) * right.transpose()
}

/// Spectra of the kinds that trouble estimators, at scales from 1e-8 to 1e8: evenly spread, decaying,
/// a few repeated values, low rank, and a tight bulk with outliers.
pub fn spectrum(dimensions: Range<usize>) -> impl Strategy<Value = Vec<f64>> {
    let decaying = (-6.0..0.0, any::<bool>())
        .prop_map(|(exponent, negative)| 10f64.powf(exponent) * if negative { -1.0 } else { 1.0 });
    let kinds = prop_oneof![
        vec(-1.0..1.0, dimensions.clone()),
        vec(decaying, dimensions.clone()),
        vec((-2..3).prop_map(f64::from), dimensions.clone()),
        vec(prop_oneof![9 => Just(0.0), 1 => -1.0..1.0], dimensions.clone()),
        vec(prop_oneof![19 => 0.099..0.101, 1 => -1.0..1.0], dimensions),
    ];
    at_any_scale(kinds)
}

/// Positive spectra with a condition number of at most `condition`, at scales from 1e-8 to 1e8.
pub fn positive_spectrum(dimensions: Range<usize>, condition: f64) -> impl Strategy<Value = Vec<f64>> {
    at_any_scale(vec((0.0..1.0).prop_map(move |exponent| condition.powf(exponent)), dimensions))
}

fn at_any_scale(spectra: impl Strategy<Value = Vec<f64>>) -> impl Strategy<Value = Vec<f64>> {
    (spectra, -8..=8)
        .prop_map(|(values, exponent)| values.iter().map(|value| value * 10f64.powi(exponent)).collect())
}

/// Symmetric matrices with these spectra.
pub fn symmetric(spectra: impl Strategy<Value = Vec<f64>>) -> impl Strategy<Value = KnownSymmetric> {
    (spectra, any::<u64>()).prop_map(|(eigenvalues, seed)| KnownSymmetric::new(eigenvalues, seed))
}

/// Tall, square and wide matrices whose singular values are the magnitudes of these spectra.
pub fn rectangular(spectra: impl Strategy<Value = Vec<f64>>) -> impl Strategy<Value = KnownRectangular> {
    (spectra, 0..20usize, any::<bool>(), any::<u64>()).prop_map(|(values, extra, wide, seed)| {
        let tall = KnownRectangular::new(&values, extra, seed);
        if wide { KnownRectangular { matrix: tall.matrix.transpose(), ..tall } } else { tall }
    })
}
