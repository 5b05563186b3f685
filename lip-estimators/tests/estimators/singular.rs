//! Singular values: lower bounds with honest residuals.

use lip_estimators::strategies::{KnownRectangular, rectangular, spectrum};
use lip_estimators::*;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn golub_kahan_matches_the_dense_answer(known in rectangular(spectrum(1..70)), seed: u64) {
        let options = IterationOptions { basis_size: Some(12), ..iteration(1e-9, seed) };
        let top = golub_kahan(&known.matrix, &options)?;
        prop_assert!(top.stop.is_converged());
        assert_close(top.value, known.matrix.singular_values().max(), 1e-9 * known.singular_values[0]);
    }

    #[test]
    fn every_budget_gives_a_lower_bound_and_its_residual(
        known in rectangular(spectrum(1..40)), budget in 3..30usize, seed: u64,
    ) {
        let (matrix, norm) = (&known.matrix, known.singular_values[0]);
        let options = IterationOptions { max_products: budget, ..iteration(1e-9, seed) };
        for top in [golub_kahan(matrix, &options)?, power_singular_value(matrix, &options)?] {
            prop_assert!(top.products <= budget && top.value <= norm * (1.0 + 1e-14));
            let (left, right) = (top.left.unwrap(), top.right.unwrap());
            assert_all_close(&[left.norm(), right.norm()], &[1.0, 1.0], 1e-12);
            let (forward, backward) = (matrix * &right - &left * top.value, matrix.tr_mul(&left) - &right * top.value);
            assert_close(top.residual, forward.norm().hypot(backward.norm()), 1e-12 * norm);
        }
    }
}

#[test]
fn single_precision_copes_where_the_square_would_not_fit() {
    for scale in [1e-25, 1.0, 1e25] {
        let matrix = KnownRectangular::new(&[3.0 * scale, 2.0 * scale, scale], 30, 0).matrix.cast::<f32>();
        let options = IterationOptions::with_tolerance(1e-5);
        for top in [golub_kahan(&matrix, &options).unwrap(), power_singular_value(&matrix, &options).unwrap()]
        {
            assert!(top.stop.is_converged());
            assert_close(top.value, 3.0 * scale, 1e-5 * scale);
        }
    }
}

#[test]
fn the_shorter_side_bounds_the_products() {
    let wide = uniform_matrix(3, 400, 0);
    let options = IterationOptions::with_tolerance(0.0);
    for top in [golub_kahan(&wide, &options).unwrap(), golub_kahan(Transposed(&wide), &options).unwrap()] {
        assert_eq!((top.stop, top.products, top.left), (Stop::Exact, 6, None));
    }
}
