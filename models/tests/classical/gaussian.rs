use lip_models::classical::{GaussianRegression, MarchenkoPastur, Risk, gaussian_singular_values};

const SAMPLES: usize = 30;
const TRIALS: usize = 2000;

fn model() -> GaussianRegression {
    let coefficients = (1..=90).map(|index| 1.0 / f64::from(index)).collect();
    GaussianRegression { coefficients, noise_variance: 0.04, samples: SAMPLES }
}

#[track_caller]
fn assert_adds_up(Risk { total, squared_bias, variance, noise }: Risk) {
    assert!((squared_bias + variance + noise - total).abs() <= 1e-10 * total);
}

#[test]
fn the_closed_form_on_a_case_worked_by_hand() {
    // Nine coefficients of 1, σ² = 1 and n = 4. At p = 2, s = 8 and the risk is 8·(1 + 2/1).
    // At p = 8, s = 2 and it is 8·(1 − 4/8) + 2·(1 + 4/3).
    let model = GaussianRegression { coefficients: vec![1.0; 9], noise_variance: 1.0, samples: 4 };
    assert_eq!(model.exact_risk(2).unwrap().total, 24.0);
    assert!((model.exact_risk(8).unwrap().total - 26.0 / 3.0).abs() < 1e-14);
    assert!([3, 4, 5, 10].iter().all(|&features| model.exact_risk(features).is_none()));
}

#[test]
fn the_simulation_agrees_with_the_closed_form_from_ten_features_off_the_peak() {
    let (model, counts) =
        (model(), Vec::from_iter((1..=90usize).filter(|count| count.abs_diff(SAMPLES) >= 10)));
    for (&count, estimate) in counts.iter().zip(model.simulate(&counts, TRIALS, 0).unwrap()) {
        let (exact, found, error) = (model.exact_risk(count).unwrap(), estimate.risk, estimate.std_error);
        assert!(error < 0.02 * exact.total, "p = {count}: {estimate:?}");
        assert!(
            (found.total - exact.total).abs() < 4.0 * error,
            "p = {count}: {estimate:?} against {exact:?}"
        );
        // ‖mean fit − β‖² has a standard error of at most 2·√(bias²·variance/trials), to first order.
        let bias_error = 2.0 * (exact.squared_bias * exact.variance / TRIALS as f64).sqrt();
        assert!((found.squared_bias - exact.squared_bias).abs() < 4.0 * bias_error, "p = {count}: {found:?}");
    }
}

#[test]
fn bias_variance_and_noise_add_up_to_the_risk_at_the_peak_too() {
    let (model, counts) = (model(), Vec::from_iter(1..=90));
    model.simulate(&counts, 100, 0).unwrap().iter().for_each(|estimate| assert_adds_up(estimate.risk));
    counts.iter().filter_map(|&count| model.exact_risk(count)).for_each(assert_adds_up);
}

#[test]
fn the_spectrum_follows_marchenko_pastur() {
    const STEPS: usize = 100_000;
    for (samples, features) in [(800, 200), (200, 800)] {
        let law = MarchenkoPastur { ratio: features as f64 / samples as f64 };
        let (low, high) = law.edges();
        let share_below = |end: f64| {
            let step = (end - low) / STEPS as f64;
            (0..STEPS).map(|index| step * law.density(low + step * (index as f64 + 0.5))).sum::<f64>()
        };
        assert!((share_below(high) - 1.0).abs() < 1e-6);
        let values = gaussian_singular_values(samples, features, 0, 0).unwrap();
        assert!(
            (values[0] / high.sqrt() - 1.0).abs() < 0.03 && (values[199] / low.sqrt() - 1.0).abs() < 0.05
        );
        for above in [20, 60, 100, 140, 180] {
            assert!((share_below(values[above].powi(2)) - (1.0 - above as f64 / 200.0)).abs() < 0.02);
        }
    }
}
