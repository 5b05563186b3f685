//! 95% intervals hold the trace at least 90% of the time. Run with `--nocapture` to see the rates.

use lip_estimators::nalgebra::DMatrix;
use lip_estimators::strategies::{spectrum, symmetric};
use lip_estimators::*;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::support::*;

/// Requires the coverage of each estimator over `matrices`, each with a seed of its own.
fn require_coverage<'a>(
    name: &str,
    matrices: impl Iterator<Item = &'a DMatrix<f64>> + Clone,
    options: SamplingOptions,
) {
    for (method, estimator) in TRACE_ESTIMATORS {
        let [mut hits, mut products, mut scores] = [RunningMean::default(); 3];
        for (matrix, seed) in matrices.clone().zip(0..) {
            let found = estimator(matrix, &SamplingOptions { seed, ..options }).unwrap();
            // Where the sampling error is down to rounding, there is nothing to cover.
            if found.std_error > 1e-12 * matrix.norm() {
                hits.push(found.interval.contains(matrix.trace()).into());
                products.push(found.products as f64);
                scores.push((found.value - matrix.trace()) / matrix.norm());
            }
        }
        let (coverage, products) = (hits.mean().unwrap(), products.mean().unwrap());
        println!("{name}, {method}: {:.1}% of {}, {products:.0} products", 100.0 * coverage, hits.count());
        assert!(coverage >= 0.9, "{name}, {method}: {coverage}");
        // Stopping on the error may bias the estimate, but only by a small part of its spread.
        assert_close(scores.mean().unwrap(), 0.0, 0.3 * scores.variance().unwrap().sqrt());
    }
}

fn require_coverage_of(name: &str, eigenvalue: fn(usize) -> f64, relative_error: f64) {
    let matrix = rotated(128, eigenvalue).matrix;
    let matrices = std::iter::repeat_n(&matrix, 400);
    require_coverage(&format!("{name}, 90 products"), matrices.clone(), SamplingOptions::fixed(90));
    let options =
        SamplingOptions { max_products: 127, ..SamplingOptions::with_relative_error(relative_error) };
    require_coverage(&format!("{name}, to {relative_error}"), matrices, options);
}

#[test]
fn a_flat_spectrum_is_covered() {
    require_coverage_of("flat", |i| 1.0 + i as f64 / 128.0, 0.005);
}

#[test]
fn a_power_law_is_covered() {
    require_coverage_of("power law", |i| 1.0 / (i + 1) as f64, 0.04);
}

#[test]
fn exponential_decay_is_covered() {
    require_coverage_of("exponential", |i| 0.7f64.powi(i as i32), 0.08);
}

#[test]
fn one_dominant_eigenvalue_is_covered() {
    require_coverage_of("spike", |i| if i == 0 { 1.0 } else { 1e-4 }, 0.15);
}

#[test]
fn generated_spectra_are_covered() {
    let (strategy, mut runner) = (symmetric(spectrum(91..110)), TestRunner::new(seeded(1)));
    let matrices: Vec<_> =
        (0..400).map(|_| strategy.new_tree(&mut runner).unwrap().current().matrix).collect();
    let options = SamplingOptions { max_products: 90, ..SamplingOptions::with_relative_error(0.05) };
    require_coverage("generated", matrices.iter(), options);
}
