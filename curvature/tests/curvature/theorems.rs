use lip_curvature::estimators::IterationOptions;
use lip_curvature::{Device, Dynamics, Examples, GraphBuilder, Loss, Network, Shape, Statement, Tensor};
use proptest::prelude::*;

use crate::support::*;

/// f = 2x + 1, with x = 1 and x = 3 and target 1, so that ℓₙ = 2xₙ² and Hₙ = (xₙ, 1)(xₙ, 1)ᵀ.
fn line() -> (Network, Examples) {
    let (mut builder, x) = GraphBuilder::new(Shape::new(1, 1, 1)).unwrap();
    let y = builder.dense("fc", x, 1).unwrap();
    let network =
        Network::new(builder.finish(y).unwrap(), &Tensor::new(&[2f64, 1.], &Device::Cpu).unwrap()).unwrap();
    (network, Examples::new(&Tensor::new(&[[1f64], [3.]], &Device::Cpu).unwrap(), vec![0, 0]).unwrap())
}

#[test]
fn the_gradient_bounds_have_their_closed_forms_on_a_line() {
    let (network, examples) = line();
    let checks = lip_curvature::check_gradient_bounds(&network, &examples, Loss::Squared).unwrap();
    // min x²/w² = ¼; E x² = 5; ∂ℓ/∂x = 4x; ∂ℓ/∂θ = 2x·(x, 1); max ℓ = 18; tr H = 6.
    let want = [
        (Statement::Theorem1, 1.0, 6.0),
        (Statement::Theorem1AtLayer, 1.0, 5.0),
        (Statement::Corollary1, 20.0, 184.0),
        (Statement::Theorem2, 20.0, 216.0),
        (Statement::Corollary2, 20.0, 184.0),
    ];
    assert_eq!(checks.len(), want.len());
    for (check, (statement, left, right)) in checks.iter().zip(want) {
        assert_eq!(check.statement, statement);
        assert_close("sides", &[check.left, check.right], &[left, right], 1e-12);
    }
}

#[test]
fn stability_matches_the_dense_matrices_on_a_line() {
    let (network, examples) = line();
    let dynamics = Dynamics { rate: 0.5, momentum: 0.9, batch_size: 1, samples: 2 };
    let checks = lip_curvature::check_stability(
        &network,
        &examples,
        &[0, 1],
        Loss::Squared,
        &dynamics,
        &IterationOptions::default(),
    );
    let [first, second] = [1.0, 3.0].map(|x| nalgebra::Matrix2::<f64>::new(x * x, x, x, 1.0));
    let hessian = (first + second) / 2.0;
    let spread = (first * first + second * second) / 2.0 - hessian * hessian;
    let step = nalgebra::Matrix2::identity() - hessian * 0.5;
    let [growth, sharpness, spread] =
        [step * step + spread * 0.25, hessian, spread].map(|matrix| matrix.symmetric_eigenvalues().max());
    let got: Vec<f64> = checks.unwrap().iter().flat_map(|check| [check.left, check.right]).collect();
    assert_close("sides", &got, &[growth, 1.0, sharpness, 4.0, sharpness, 7.6, spread.sqrt(), 2.0], 1e-9);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn the_gradient_bounds_hold_for_dense_layers(width in 1..20usize, inputs in 1..9usize, classes in 2..6usize, seed in any::<u64>()) {
        let (network, examples) = problem(&format!("mlp:{width}"), Shape::new(inputs, 1, 1), classes, 12, seed);
        for loss in [Loss::Squared, Loss::CrossEntropy] {
            for check in lip_curvature::check_gradient_bounds(&in_double(&network), &examples, loss)? {
                prop_assert!(check.ratio() <= 1.0 + 1e-9, "{check:?}");
            }
        }
    }
}
