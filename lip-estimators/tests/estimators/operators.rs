//! Sums, scalings and shifts.

use lip_estimators::nalgebra::{DMatrix, DVector};
use lip_estimators::*;

use crate::support::*;

#[test]
fn symmetric_combinations_match_the_dense_matrix() {
    let (a, b) = (rotated(9, |i| i as f64).matrix, DMatrix::from_element(9, 9, 1.0));
    let found =
        lanczos(Shifted(Sum(&a, Scaled(-2.0, &b)), 0.5), Which::Largest(9), &iteration(0.0, 0)).unwrap();
    let dense = &a - 2.0 * &b + 0.5 * DMatrix::identity(9, 9);
    assert_all_close(&found.values(), &dense_eigenvalues(&dense), 1e-12);
}

#[test]
fn rectangular_combinations_match_the_dense_matrix() {
    let (a, b) = (uniform_matrix(9, 4, 0), uniform_matrix(4, 9, 1));
    let found = golub_kahan(Sum(&a, Scaled(-2.0, Transposed(&b))), &iteration(0.0, 0)).unwrap();
    assert_close(found.value, (&a - 2.0 * b.transpose()).singular_values().max(), 1e-12);
}

#[test]
fn a_sum_is_as_coarse_as_its_coarser_term() {
    let coarse = from_fn(Space::host(3).with_epsilon(1e-3), |block: &[Host]| Ok(block.to_vec()));
    assert_eq!(Sum(&DMatrix::<f64>::identity(3, 3), coarse).space().epsilon, 1e-3);
}

#[test]
fn a_long_single_precision_dot_product_keeps_its_digits() {
    let vector = DVector::repeat(3_000_000, 0.1f32);
    assert_close(Vector::dot(&vector, &vector).unwrap(), 3e6 * f64::from(0.1f32).powi(2), 1e-10);
}
