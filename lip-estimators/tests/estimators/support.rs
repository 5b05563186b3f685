//! Operators and assertions that several modules share.

use lip_estimators::nalgebra::{DMatrix, DVector};
use lip_estimators::strategies::KnownSymmetric;
use lip_estimators::*;
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub type Host = DVector<f64>;
pub type TraceEstimator = fn(&DMatrix<f64>, &SamplingOptions) -> Result<Trace>;

pub const TRACE_ESTIMATORS: [(&str, TraceEstimator); 4] = [
    ("Hutchinson", |matrix, options| hutchinson(matrix, options)),
    ("Gaussian", |matrix, options| {
        hutchinson(matrix, &SamplingOptions { probe: Probe::Gaussian, ..*options })
    }),
    ("Hutch++", |matrix, options| hutch_plus_plus(matrix, options)),
    ("XTrace", |matrix, options| xtrace(matrix, options)),
];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn iteration(tolerance: f64, seed: u64) -> IterationOptions {
    IterationOptions { tolerance, seed, max_products: 20_000, vectors: true, basis_size: None }
}

pub fn rotated(dimension: usize, eigenvalue: impl FnMut(usize) -> f64) -> KnownSymmetric {
    KnownSymmetric::new((0..dimension).map(eigenvalue).collect(), 7)
}

pub fn uniform_matrix(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    DMatrix::from_fn(rows, columns, |_, _| generator.random())
}

/// Gaussian starting vectors cannot tell a diagonal operator from a rotated one, and it is far cheaper.
pub fn diagonal_operator(
    dimension: usize,
    entry: impl Fn(usize) -> f64,
) -> impl SymmetricOperator<Vector = Host> {
    let entries = Host::from_fn(dimension, |i, _| entry(i));
    from_fn(Space::host(dimension), move |block: &[Host]| {
        Ok(block.iter().map(|vector| vector.component_mul(&entries)).collect())
    })
}

pub fn dense_eigenvalues(matrix: &DMatrix<f64>) -> Vec<f64> {
    let mut values = matrix.symmetric_eigenvalues().as_slice().to_vec();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, allowed: f64) {
    assert!((found - expected).abs() <= allowed, "{found:e} is not within {allowed:e} of {expected:e}");
}

#[track_caller]
pub fn assert_all_close(found: &[f64], expected: &[f64], allowed: f64) {
    assert_eq!(found.len(), expected.len());
    for (&found, &expected) in found.iter().zip(expected) {
        assert_close(found, expected, allowed);
    }
}

/// The vector has unit length, and the reported residual is the true one.
#[track_caller]
pub fn assert_honest(known: &KnownSymmetric, pair: &Eigenpair<Host>) {
    let vector = pair.vector.as_ref().unwrap();
    assert_close(vector.norm(), 1.0, 1e-12);
    assert_close(pair.residual, (&known.matrix * vector - vector * pair.value).norm(), 1e-12 * known.norm());
}
