use lip_models::classical::{FeatureKind, KernelModel, Mat, RandomFeatures, minimum_norm};
use proptest::prelude::*;

use crate::support::*;

const KINDS: [FeatureKind; 2] = [FeatureKind::Fourier { bandwidth: 2.0 }, FeatureKind::Relu];

/// ‖∂f/∂x‖₂ at each input, from central differences.
fn differenced_norms(inputs: &Mat<f64>, predict: impl Fn(&Mat<f64>) -> Mat<f64>) -> Vec<f64> {
    const STEP: f64 = 1e-6;
    let norm = |sample| {
        let moved = |step: f64| {
            predict(&Mat::from_fn(inputs.ncols(), inputs.ncols(), |along, axis| {
                inputs[(sample, axis)] + step * f64::from(along == axis)
            }))
        };
        ((moved(STEP) - moved(-STEP)) / (2.0 * STEP)).singular_values().unwrap()[0]
    };
    (0..inputs.nrows()).map(norm).collect()
}

proptest! {
    #![proptest_config(seeded(8))]

    /// The odd counts part a cosine from its sine, and the large ones span several blocks of columns.
    #[test]
    fn a_sweep_equals_each_fit_on_its_own(samples in 4..20usize, ridge in prop_oneof![Just(0.0), Just(0.01)], seed: u64) {
        let (inputs, targets) = (normal(samples, 8, seed, "inputs"), normal(samples, 3, seed, "targets"));
        let others = normal(200, 8, seed, "others");
        let counts = [1, samples - 1, samples, samples + 1, 101, 1024, 2301];
        for kind in KINDS {
            let features = RandomFeatures { kind, seed };
            let models = features.fit(inputs.as_ref(), targets.as_ref(), &counts, ridge).unwrap();
            let (coefficients, outputs) = (models.coefficients(), models.predict(others.as_ref()).unwrap());
            for (fit, count) in counts.into_iter().enumerate() {
                let design = features.matrix(inputs.as_ref(), count).unwrap();
                let alone = minimum_norm(design.as_ref(), targets.as_ref(), ridge).unwrap();
                let expected = features.matrix(others.as_ref(), count).unwrap() * &alone;
                prop_assert!((&coefficients[fit] - &alone).norm_l2() <= 1e-6 * alone.norm_l2());
                prop_assert!((&outputs[fit] - &expected).norm_l2() <= 1e-6 * expected.norm_l2());
            }
        }
    }

    /// The gap falls as 1/√N, so by about 16 here.
    #[test]
    fn many_features_tend_to_the_kernel_interpolant(seed: u64) {
        let (inputs, targets) = (normal(12, 8, seed, "inputs"), normal(12, 3, seed, "targets"));
        let others = normal(30, 8, seed, "others");
        for kind in KINDS {
            let limit = KernelModel::fit(kind, inputs.as_ref(), targets.as_ref(), 0.0).unwrap();
            assert_near(&limit.predict(inputs.as_ref()).unwrap(), &targets, 1e-9);
            let models = RandomFeatures { kind, seed }.fit(inputs.as_ref(), targets.as_ref(), &[200, 51_200], 0.0).unwrap();
            let expected = limit.predict(others.as_ref()).unwrap();
            let gaps: Vec<f64> =
                models.predict(others.as_ref()).unwrap().iter().map(|outputs| relative_distance(outputs, &expected)).collect();
            prop_assert!(gaps[1] < 0.06 && gaps[1] < gaps[0] / 8.0, "{:?}: {:?}", kind, gaps);
            prop_assert!((models.coefficients()[1].norm_l2() / limit.norm() - 1.0).abs() < 0.02);
        }
    }
}

#[test]
fn one_centre_gives_the_kernels_formulas() {
    let (centre, target) = (Mat::from_fn(1, 2, |_, axis| [3.0, 0.0][axis]), Mat::ones(1, 1));
    let inputs = Mat::from_fn(3, 2, |sample, axis| [[0.0, 4.0], [-3.0, 0.0], [0.0, 0.0]][sample][axis]);
    let gaussian = [25.0, 36.0, 9.0].map(|squared_distance: f64| (-squared_distance / 50.0).exp());
    // k(c, c) = 9. At a right angle k = ‖x‖‖c‖/π, and opposite it is 0.
    let arc_cosine = [12.0 / std::f64::consts::PI / 9.0, 0.0, 0.0];
    for (kind, expected) in
        [(FeatureKind::Fourier { bandwidth: 5.0 }, gaussian), (FeatureKind::Relu, arc_cosine)]
    {
        let model = KernelModel::fit(kind, centre.as_ref(), target.as_ref(), 0.0).unwrap();
        assert_near(
            &model.predict(inputs.as_ref()).unwrap(),
            &Mat::from_fn(3, 1, |row, _| expected[row]),
            1e-12,
        );
    }
}

#[test]
fn a_repeated_input_gets_the_mean_of_its_targets() {
    let distinct = normal(5, 8, 0, "inputs");
    let inputs = Mat::from_fn(6, 8, |sample, axis| distinct[(sample % 5, axis)]);
    let targets = Mat::from_fn(6, 1, |sample, _| sample as f64);
    let expected = Mat::from_fn(6, 1, |sample, _| [2.5, 1.0, 2.0, 3.0, 4.0][sample % 5]);
    for kind in KINDS {
        let limit = KernelModel::fit(kind, inputs.as_ref(), targets.as_ref(), 0.0).unwrap();
        assert_near(&limit.predict(inputs.as_ref()).unwrap(), &expected, 1e-9);
        let models =
            RandomFeatures { kind, seed: 0 }.fit(inputs.as_ref(), targets.as_ref(), &[40], 0.0).unwrap();
        assert_near(&models.predict(inputs.as_ref()).unwrap()[0], &expected, 1e-9);
    }
}

#[test]
fn jacobian_norms_equal_finite_differences() {
    let (inputs, targets) = (normal(10, 5, 0, "inputs"), normal(10, 3, 0, "targets"));
    // More than one batch.
    let others = normal(40, 5, 0, "others");
    let check = |found: &[f64], expected: Vec<f64>| {
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!((found - expected).abs() <= 1e-6 * expected, "{found} against {expected}");
        }
    };
    for kind in KINDS {
        let models =
            RandomFeatures { kind, seed: 0 }.fit(inputs.as_ref(), targets.as_ref(), &[7, 50], 0.0).unwrap();
        for (fit, norms) in models.jacobian_norms(others.as_ref()).unwrap().iter().enumerate() {
            check(
                norms,
                differenced_norms(&others, |moved| models.predict(moved.as_ref()).unwrap().remove(fit)),
            );
        }
        let limit = KernelModel::fit(kind, inputs.as_ref(), targets.as_ref(), 0.0).unwrap();
        let expected = differenced_norms(&others, |moved| limit.predict(moved.as_ref()).unwrap());
        check(&limit.jacobian_norms(others.as_ref()).unwrap(), expected);
    }
}
