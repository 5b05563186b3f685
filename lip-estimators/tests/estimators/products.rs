//! What the estimates cost. Run with `--nocapture` to see the counts.

use lip_estimators::*;
use proptest::prelude::*;

use crate::support::*;

/// The products of Lanczos and of the power method, on 1 and then `ratio · shape(x)` for x in [0, 1).
fn counts(ratio: f64, shape: fn(f64) -> f64, tolerance: f64, seed: u64) -> (usize, usize) {
    let mut operator =
        diagonal_operator(500, |i| if i == 0 { 1.0 } else { ratio * shape((i - 1) as f64 / 499.0) });
    let options = iteration(tolerance, seed);
    let krylov = lanczos(&mut operator, Which::LargestMagnitude(1), &options).unwrap();
    let power = power_method(&mut operator, &options).unwrap();
    assert!(krylov.stop.is_converged() && power.stop.is_converged());
    assert!(krylov.pairs[0].residual <= tolerance && power.pair.residual <= tolerance);
    (krylov.products, power.products)
}

/// Even, decaying and indefinite.
const SHAPES: [fn(f64) -> f64; 3] = [|x| 1.0 - x, |x| (-50.0 * x).exp(), |x| 1.0 - 2.0 * x];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn lanczos_never_needs_more_than_the_power_method(
        ratio in 0.0..0.95, shape in 0..3usize, digits in 2..10i32, seed: u64,
    ) {
        let (krylov, power) = counts(ratio, SHAPES[shape], 10f64.powi(-digits), seed);
        prop_assert!(krylov <= power, "{krylov} against {power}");
    }

    #[test]
    fn lanczos_needs_at_most_half_where_the_gap_is_small(
        ratio in 0.95..0.995, shape in 0..3usize, digits in 3..8i32, seed: u64,
    ) {
        let (krylov, power) = counts(ratio, SHAPES[shape], 10f64.powi(-digits), seed);
        prop_assert!(2 * krylov <= power, "{krylov} against {power}");
    }
}

#[test]
fn the_advantage_of_lanczos_grows_as_the_gap_closes() {
    for (name, shape) in ["even", "decaying"].into_iter().zip(SHAPES) {
        let advantages = [0.5, 0.9, 0.95, 0.99].map(|ratio| {
            let runs = (0..20).map(|seed| counts(ratio, shape, 1e-4, seed));
            let (krylov, power) = runs.fold((0, 0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
            println!(
                "{name}, ratio {ratio}: Lanczos {}, power {}",
                krylov as f64 / 20.0,
                power as f64 / 20.0
            );
            power as f64 / krylov as f64
        });
        assert!(advantages.is_sorted(), "{advantages:?}");
    }
}

#[test]
fn reported_products_are_those_taken() {
    type Run = fn(&mut dyn SymmetricOperator<Vector = Host>) -> Result<usize>;
    let runs: [Run; 9] = [
        |operator| Ok(lanczos(operator, Which::Largest(3), &iteration(1e-6, 0))?.products),
        |operator| Ok(spectrum_ends(operator, &iteration(1e-3, 0))?.products),
        |operator| Ok(power_method(operator, &iteration(1e-6, 0))?.products),
        |operator| Ok(hutchinson(operator, &SamplingOptions::fixed(100))?.products),
        |operator| Ok(hutch_plus_plus(operator, &SamplingOptions::default())?.products),
        |operator| Ok(xtrace(operator, &SamplingOptions::fixed(41))?.products),
        |operator| Ok(diagonal(operator, &SamplingOptions::default())?.products),
        |operator| Ok(spectral_density(operator, &DensityOptions::default())?.products),
        |operator| Ok(conjugate_gradients(operator, &Host::repeat(300, 1.0), &iteration(1e-6, 0))?.products),
    ];
    for run in runs {
        let (mut inner, mut taken) = (diagonal_operator(300, |i| 1.0 / (i + 1) as f64), 0);
        let reported = run(&mut from_fn(inner.space(), |block| {
            taken += block.len();
            inner.apply(block)
        }));
        assert_eq!(reported.unwrap(), taken);
    }
}
