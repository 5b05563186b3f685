//! The trace and the diagonal.

use lip_estimators::strategies::{spectrum, symmetric};
use lip_estimators::*;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_budget_is_kept_and_gives_a_finite_error(
        known in symmetric(spectrum(1..80)), budget in 2..100usize, block_size in 1..9usize, seed: u64,
    ) {
        let options = SamplingOptions { block_size, seed, ..SamplingOptions::fixed(budget) };
        for (_, estimator) in TRACE_ESTIMATORS {
            let found = estimator(&known.matrix, &options)?;
            prop_assert!(found.std_error.is_finite() && found.interval.contains(found.value));
            if found.stop == Stop::Exact {
                prop_assert!(found.products <= budget);
                assert_close(found.value, known.matrix.trace(), 1e-12 * known.norm());
            } else {
                prop_assert_eq!((found.stop, found.products), (Stop::Budget, budget));
            }
        }
    }
}

#[test]
fn the_standard_error_follows_the_variance_formulas() {
    let matrix = rotated(300, |i| 1.0 + i as f64 / 100.0).matrix;
    let (all, on_diagonal) = (matrix.norm_squared(), matrix.diagonal().norm_squared());
    for (probe, variance) in [(Probe::Rademacher, 2.0 * (all - on_diagonal)), (Probe::Gaussian, 2.0 * all)] {
        let found = hutchinson(&matrix, &SamplingOptions { probe, ..SamplingOptions::fixed(250) }).unwrap();
        // A standard deviation from 250 samples errs by 4.5%.
        assert_close(found.std_error / (variance / 250.0).sqrt(), 1.0, 0.15);
    }
}

#[test]
fn deflation_wins_on_a_decaying_spectrum() {
    let known = rotated(150, |i| 0.7f64.powi(i as i32));
    let [plain, _, deflated, reused] = TRACE_ESTIMATORS.map(|(_, estimator)| {
        let options = |seed| SamplingOptions { seed, ..SamplingOptions::fixed(120) };
        let errors =
            (0..20).map(|seed| estimator(&known.matrix, &options(seed)).unwrap().value - known.trace());
        errors.map(f64::abs).sum::<f64>()
    });
    assert!(deflated < 1e-3 * plain && reused < deflated / 2.0, "{plain} {deflated} {reused}");
}

#[test]
fn the_seed_alone_decides_the_probes() {
    let matrix = rotated(120, |i| i as f64).matrix;
    for (_, estimator) in TRACE_ESTIMATORS {
        let run = |seed, block_size| {
            estimator(&matrix, &SamplingOptions { seed, block_size, ..SamplingOptions::fixed(50) }).unwrap()
        };
        assert_eq!(run(1, 1), run(1, 7));
        assert_ne!(run(1, 1).value, run(2, 1).value);
    }
}

#[test]
fn the_diagonal_reaches_its_error_and_knows_it() {
    let matrix = rotated(400, |i| 1.0 + i as f64 / 400.0).matrix;
    let found = diagonal(&matrix, &SamplingOptions::with_relative_error(0.02)).unwrap();
    assert_eq!(found.stop, Stop::Converged);
    let (errors, claimed) =
        (Host::from_vec(found.values) - matrix.diagonal(), Host::from_vec(found.std_errors));
    assert_close(claimed.norm() / matrix.diagonal().norm(), 0.02, 0.001);
    assert_close(errors.norm() / claimed.norm(), 1.0, 0.15);
    assert!(
        errors.iter().zip(&claimed).filter(|&(error, claimed)| error.abs() <= 2.0 * claimed).count() >= 360
    );
}
