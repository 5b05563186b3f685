//! Conjugate gradients.

use std::assert_matches;

use lip_estimators::strategies::{positive_spectrum, symmetric};
use lip_estimators::*;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_solution_matches_cholesky(known in symmetric(positive_spectrum(1..60, 1e3)), seed: u64) {
        let right_side = uniform_matrix(known.matrix.nrows(), 1, seed).column(0).into_owned();
        let found = conjugate_gradients(&known.matrix, &right_side, &iteration(1e-9, 0))?;
        prop_assert_eq!(found.stop, Stop::Converged);
        let residual = (&known.matrix * &found.vector - &right_side).norm();
        assert_close(found.residual, residual, 1e-14 * known.norm() * found.vector.norm());
        let expected = known.matrix.cholesky().unwrap().solve(&right_side);
        prop_assert!((found.vector - &expected).norm() <= 1e3 * 1e-9 * expected.norm());
    }
}

#[test]
fn single_precision_does_not_claim_more_than_it_has() {
    let matrix = rotated(60, |i| 1.0 + 20.0 * i as f64).matrix.cast::<f32>();
    let ones = Host::repeat(60, 1.0);
    let found = conjugate_gradients(&matrix, &ones.clone().cast(), &iteration(1e-12, 0)).unwrap();
    assert_eq!(found.stop, Stop::RoundingLimit);
    assert!((matrix.cast::<f64>() * found.vector.cast::<f64>() - ones).norm() <= found.residual);
}

#[test]
fn a_zero_right_side_needs_no_product() {
    let found =
        conjugate_gradients(diagonal_operator(4, |_| 1.0), &Host::zeros(4), &iteration(0.0, 0)).unwrap();
    assert_eq!(found, Solution { vector: Host::zeros(4), residual: 0.0, products: 0, stop: Stop::Converged });
}

#[test]
fn negative_curvature_is_an_error() {
    let indefinite = diagonal_operator(4, |i| i as f64 - 0.5);
    let result = conjugate_gradients(indefinite, &Host::repeat(4, 1.0), &iteration(1e-9, 0));
    assert_matches!(result, Err(Error::NotPositiveDefinite { curvature }) if curvature < 0.0);
}
