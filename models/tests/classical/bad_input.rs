use std::fmt::Debug;

use lip_models::Result;
use lip_models::classical::*;

use crate::support::normal;

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn bad_matrices_are_errors() {
    let (good, empty, nan) = (normal(4, 2, 0, "good"), Mat::zeros(0, 2), Mat::full(4, 2, f64::NAN));
    let (short, features) = (normal(3, 2, 0, "short"), RandomFeatures { kind: FeatureKind::Relu, seed: 0 });
    for (inputs, targets, cause) in [
        (&empty, &empty, "one row"),
        (&nan, &good, "finite"),
        (&good, &nan, "finite"),
        (&good, &short, "rows"),
    ] {
        let (inputs, targets) = (inputs.as_ref(), targets.as_ref());
        assert_refused(minimum_norm(inputs, targets, 0.0), cause);
        assert_refused(nested_minimum_norm(inputs, targets, &[1], 0.0), cause);
        assert_refused(features.fit(inputs, targets, &[1], 0.0), cause);
        assert_refused(KernelModel::fit(features.kind, inputs, targets, 0.0), cause);
        assert_refused(TreeData::new(inputs, targets), cause);
    }
    let (good, wide, cause) = (good.as_ref(), normal(4, 3, 0, "wide"), "2 values in an input");
    assert_refused(features.fit(good, good, &[1], 0.0).unwrap().predict(wide.as_ref()), cause);
    assert_refused(
        KernelModel::fit(features.kind, good, good, 0.0).unwrap().jacobian_norms(wide.as_ref()),
        cause,
    );
    let tree = Tree::grow(&TreeData::new(good, good).unwrap(), TreeOptions::default()).unwrap();
    assert_refused(tree.predict(wide.as_ref()), cause);
}

#[test]
fn bad_settings_are_errors() {
    let good = normal(4, 2, 0, "good");
    let (good, features) = (good.as_ref(), RandomFeatures { kind: FeatureKind::Relu, seed: 0 });
    for counts in [&[][..], &[0], &[2, 1], &[1, 1]] {
        assert_refused(features.fit(good, good, counts, 0.0), "rising");
    }
    assert_refused(features.fit(good, good, &[usize::MAX], 0.0), "memory");
    assert_refused(features.fit(good, good, &[1], -1.0), "ridge");
    assert_refused(nested_minimum_norm(good, good, &[3], 0.0), "columns");
    assert_refused(KernelModel::fit(FeatureKind::Fourier { bandwidth: 0.0 }, good, good, 0.0), "bandwidth");

    let (data, options) = (TreeData::new(good, good).unwrap(), TreeOptions::default());
    assert_refused(Tree::grow(&data, TreeOptions { leaves: 0, ..options }), "leaves");
    for size in [0, usize::MAX] {
        assert_refused(Forest::grow(&data, options, size), "trees");
        assert_refused(Boosting::fit(&data, options, 1.0, size, 0), "rounds");
    }
    assert_refused(Forest::grow(&data, options, 2).unwrap().predict(good, &[3]), "grown");
    assert_refused(Boosting::fit(&data, options, 2.0, 1, 0), "shrinkage");

    let model = GaussianRegression { coefficients: vec![1.0; 3], noise_variance: 0.0, samples: 2 };
    assert_refused(model.simulate(&[1], 1, 0), "trials");
    assert_refused(model.simulate(&[4], 2, 0), "columns");
    assert_refused(gaussian_singular_values(0, 1, 0, 0), "at least 1");
}
