//! Real targets, against a linear model's closed forms and against finite differences.

use std::assert_matches;

use lip_curvature::autodiff::Error as NetworkError;
use lip_curvature::{
    Curvature, DType, Error, Examples, GraphBuilder, Loss, Matrix, Network, Shape, Statement, Tensor,
    TraceMethod, check_gradient_bounds, foreign, loss_jacobian, scores,
};
use nalgebra::DMatrix;

use crate::support::*;

const COUNT: usize = 21;

/// Random inputs of this shape, with three random targets each.
fn regression(spec: &str, shape: Shape) -> (Network, Examples) {
    let (network, labelled) = problem(spec, shape, 3, COUNT, 0);
    (network, Examples::regression(labelled.inputs(), &uniform(&[COUNT, 3], 1)).unwrap())
}

#[test]
fn a_linear_model_has_its_closed_forms() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(4, 1, 1)).unwrap();
    let y = builder.dense("fc", x, 3).unwrap();
    let network = Network::new(builder.finish(y).unwrap(), &uniform(&[15], 2)).unwrap();
    let (inputs, targets) = (uniform(&[COUNT, 4], 0), uniform(&[COUNT, 3], 1));
    let examples = Examples::regression(&inputs, &targets).unwrap();

    let theta = host(network.parameters());
    let w = DMatrix::from_row_slice(3, 4, &theta[..12]);
    let x = DMatrix::from_row_slice(COUNT, 4, &host(&inputs));
    let r = &x * w.transpose() + DMatrix::from_fn(COUNT, 3, |_, k| theta[12 + k])
        - DMatrix::from_row_slice(COUNT, 3, &host(&targets));
    // Each sample's gradient is r·xᵀ and then r.
    let g = DMatrix::from_fn(
        COUNT,
        15,
        |n, p| if p < 12 { r[(n, p / 4)] * x[(n, p % 4)] } else { r[(n, p - 12)] },
    );
    let noise = g.transpose() * &g / COUNT as f64 - g.row_mean().transpose() * g.row_mean();
    let row_norms = |rows: &DMatrix<f64>| Vec::from_iter(rows.row_iter().map(|row| row.norm()));

    let found = scores(&network, &examples, Loss::Squared).unwrap();
    assert!(found.error.is_none() && found.confidence.is_none());
    let losses = Vec::from_iter(row_norms(&r).iter().map(|norm| norm * norm / 2.0));
    assert_close("loss", found.loss.values(), &losses, 1e-5);
    let named = network.graph().unflatten(network.parameters()).unwrap();
    let module = candle_nn::Linear::new(named["fc.weight"].clone(), Some(named["fc.bias"].clone()));
    for found in [
        loss_jacobian(&network, &examples, Loss::Squared),
        foreign::loss_jacobian(&module, &examples, Loss::Squared),
    ] {
        assert_close("loss Jacobian", found.unwrap().values(), &row_norms(&(&r * &w)), 1e-5);
    }
    let curvature = |matrix| Curvature::new(&network, &examples, Loss::Squared, matrix).unwrap();
    let v = uniform(&[15], 3);
    let product = curvature(Matrix::GradientNoise).product(&v).unwrap();
    assert_close("Σv", &host(&product), (&noise * DMatrix::from_vec(15, 1, host(&v))).as_slice(), 1e-5);
    // vᵀΣv is the mean of these squares, so on half of a population its error is theirs over √2.
    let slopes = &g * DMatrix::from_vec(15, 1, host(&v));
    let squares = slopes.map(|slope| (slope - slopes.mean()).powi(2));
    let error = curvature(Matrix::GradientNoise).sampling_error(&v, 2 * COUNT).unwrap();
    assert_close(
        "the error of vᵀΣv",
        &[error],
        &[(squares.variance() / (COUNT - 1) as f64 / 2.0).sqrt()],
        1e-5,
    );
    let hessian = 3.0 * (1.0 + x.norm_squared() / COUNT as f64);
    for (matrix, want) in
        [(Matrix::GradientNoise, noise.trace()), (Matrix::Hessian, hessian), (Matrix::GaussNewton, hessian)]
    {
        assert_close(
            "trace",
            &[curvature(matrix).trace(TraceMethod::Exact, 0).unwrap().total.value],
            &[want],
            1e-5,
        );
    }

    let checks = check_gradient_bounds(&network, &examples, Loss::Squared).unwrap();
    let theorem2 = checks.iter().find(|check| check.statement == Statement::Theorem2).unwrap();
    assert_close("Theorem 2", &[theorem2.right], &[2.0 * found.loss.max() * hessian], 1e-5);
    assert!(checks.iter().all(|check| check.ratio() <= 1.0), "{checks:?}");
}

#[test]
fn the_hessian_is_the_derivative_of_the_gradient_on_a_selection() {
    let (network, all) = regression("convnet:2", Shape::new(2, 8, 8));
    let (network, kept) = (in_double(&network), [20, 3, 3, 11]);
    let examples = all.select(&kept).unwrap();
    let v = uniform(network.parameters().dims(), 2).to_dtype(DType::F64).unwrap();
    let gradient = |step: f64| {
        let moved =
            Network::new(network.graph().clone(), &(network.parameters() + &v * step).unwrap()).unwrap();
        moved.batch_gradient(&all, &kept, Loss::Squared).unwrap().vector
    };
    let want = ((gradient(1e-7) - gradient(-1e-7)).unwrap() / 2e-7).unwrap();
    let hessian = Curvature::new(&network, &examples, Loss::Squared, Matrix::Hessian).unwrap();
    assert_close("Hv", &host(&hessian.product(&v).unwrap()), &host(&want), 1e-6);
}

#[test]
fn targets_that_do_not_fit_are_refused() {
    let (network, examples) = regression("mlp:4", Shape::new(2, 1, 1));
    for refusal in [
        scores(&network, &examples, Loss::CrossEntropy).err(),
        loss_jacobian(&network, &examples, Loss::CrossEntropy).err(),
        Curvature::new(&network, &examples, Loss::CrossEntropy, Matrix::GaussNewton).err(),
        check_gradient_bounds(&network, &examples, Loss::CrossEntropy).err(),
    ] {
        assert!(matches!(refusal, Some(Error::Network(NetworkError::CrossEntropyOnTargets))), "{refusal:?}");
    }
    let with = |targets: Tensor| Examples::regression(examples.inputs(), &targets);
    assert_matches!(examples.labels(), Err(NetworkError::NoClasses));
    assert_matches!(with(uniform(&[5, 3], 0)), Err(NetworkError::TargetCount { targets: 5, .. }));
    assert_matches!(with(uniform(&[COUNT, 3, 1], 0)), Err(NetworkError::TargetShape(_)));
    assert_matches!(with((uniform(&[COUNT], 0) / 0.0).unwrap()), Err(NetworkError::NonFiniteTarget(0)));
    assert_matches!(
        network.gradient(&with(uniform(&[COUNT], 0)).unwrap(), Loss::Squared),
        Err(NetworkError::TargetWidth { width: 1, outputs: 3 })
    );
}
