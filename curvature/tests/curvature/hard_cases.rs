//! Small inputs on which other libraries have gone wrong.

use std::assert_matches;

use lip_curvature::{
    Backend, Curvature, Device, Error, GraphBuilder, LipschitzMethod, LipschitzOptions, Loss, Matrix, Network,
};
use lip_curvature::{Shape, Tensor, TraceMethod, lipschitz, lipschitz_with};

use crate::support::*;

const SHAPE: Shape = Shape::new(2, 8, 8);

#[test]
fn batches_threads_and_repetition_change_nothing() {
    let (mut network, examples) = problem("convnet:3,init=he", SHAPE, 10, 45, 0);
    let vector = uniform(&[network.graph().parameter_count()], 1);
    let results = |network: &Network| {
        let mut results = vec![lipschitz(network, examples.inputs()).unwrap().values().to_vec()];
        for matrix in [Matrix::Hessian, Matrix::GradientNoise] {
            let curvature = Curvature::new(network, &examples, Loss::CrossEntropy, matrix).unwrap();
            let [first, second] = [(); 2].map(|()| host(&curvature.product(&vector).unwrap()));
            assert_eq!(first, second);
            results.extend([
                first,
                vec![curvature.trace(TraceMethod::Sampled { probes: 2 }, 0).unwrap().total.value],
            ]);
        }
        results
    };
    let [one, eight] = [1, 8].map(|threads| {
        network.set_threads(threads);
        results(&network)
    });
    assert_eq!(one, eight);
    let [twos, twenties] = [2, 20].map(|size| {
        let backend = Backend::Candle { batch_size: Some(size) };
        results(
            &Network::with_backend(network.graph().clone(), in_double(&network).parameters(), backend)
                .unwrap(),
        )
    });
    twos.iter().zip(&twenties).for_each(|(got, want)| assert_close("batches", got, want, 1e-12));
}

#[test]
fn tiny_and_zero_jacobians_keep_their_norms() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(2, 1, 1)).unwrap();
    let y = builder.dense("fc", x, 2).unwrap();
    let tiny = Network::new(
        builder.finish(y).unwrap(),
        &Tensor::new(&[1e-4f32, 0., 0., 5e-5, 1., 1.], &Device::Cpu).unwrap(),
    )
    .unwrap();
    let (fixup, examples) = problem("resnet18:4", SHAPE, 10, 3, 0);
    for method in [LipschitzMethod::Exact, LipschitzMethod::GolubKahan, LipschitzMethod::Power] {
        let norms = |network, inputs| {
            lipschitz_with(network, inputs, &LipschitzOptions { method, ..Default::default() }).unwrap().norms
        };
        let inputs = uniform(&[1, 2], 0);
        assert_close(
            "a tiny norm",
            lipschitz_with(&tiny, &inputs, &LipschitzOptions { method, ..Default::default() })
                .unwrap()
                .norms
                .values(),
            &[1e-4],
            1e-5,
        );
        assert_eq!(norms(&fixup, examples.inputs()).values(), [0.0; 3]);
    }
}

#[test]
fn rounding_switches_no_unit_on_in_a_background_of_zeros() {
    for spec in ["convnet:14,init=he", "convnet:14,init=he,pooling=max"] {
        let (network, _) = problem(spec, Shape::new(1, 28, 28), 10, 1, 0);
        let stroke = uniform(&[3, 1, 14, 3], 0).abs().unwrap();
        let digits = stroke.pad_with_zeros(2, 7, 7).unwrap().pad_with_zeros(3, 13, 12).unwrap();
        let [got, want] =
            [&network, &in_double(&network)].map(|network| lipschitz(network, &digits).unwrap());
        assert_close(spec, got.values(), want.values(), 1e-4);
    }
}

#[test]
fn many_classes_are_measured_matrix_free() {
    let (network, examples) = problem("convnet:4,init=he", SHAPE, 100, 20, 0);
    let [auto, exact] = [LipschitzMethod::Auto, LipschitzMethod::Exact].map(|method| {
        lipschitz_with(&network, examples.inputs(), &LipschitzOptions { method, ..Default::default() })
            .unwrap()
    });
    assert!(auto.converged && auto.residual > 0.0);
    assert_close("norms", auto.norms.values(), exact.norms.values(), 1e-4);
}

#[test]
fn layers_that_start_at_zero_get_an_absolute_distance() {
    let (mut network, _) = problem("resnet18:1", SHAPE, 10, 1, 0);
    let start = network.parameters().clone();
    network.set_parameters(&(&start + 0.5).unwrap()).unwrap();
    for (found, layer) in
        lip_curvature::distance(&network, &start).unwrap().iter().zip(network.graph().layers())
    {
        assert_eq!(found.absolute, layer.name == "fc" || layer.name.ends_with("conv2"));
        assert!(
            found.value.is_finite()
                && (!found.absolute || found.value == 0.5 * (layer.weight.len() as f64).sqrt())
        );
    }
}

#[test]
fn overflow_and_nan_are_errors_and_never_numbers() {
    let (mut network, examples) = problem("mlp:4", SHAPE, 3, 5, 0);
    assert!(lipschitz(&network, &(examples.inputs() * f64::NAN).unwrap()).is_err());
    network.set_parameters(&(network.parameters() * 1e30).unwrap()).unwrap();
    assert_matches!(lipschitz(&network, examples.inputs()), Err(Error::NonFiniteSample { .. }));
    assert_matches!(
        lip_curvature::scores(&network, &examples, Loss::CrossEntropy),
        Err(Error::NonFiniteSample { .. })
    );
}
