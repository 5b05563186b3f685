use lip_curvature::{
    BoundOptions, Conv, Device, GraphBuilder, LayerNorm, Network, Shape, Tensor, Window, layer_norms,
    upper_bound,
};
use proptest::prelude::*;

use crate::support::*;

/// The exact bracket, and that from Lanczos and the circular convolution.
fn brackets(
    shape: Shape,
    window: Window,
    channels: usize,
    weights: impl Fn(usize) -> Tensor,
) -> Option<[LayerNorm; 2]> {
    let (mut builder, x) = GraphBuilder::new(shape).unwrap();
    let y = builder.conv("conv", x, Conv { channels, window, bias: false }).ok()?;
    let graph = builder.finish(y).unwrap();
    let network = in_double(&Network::new(graph.clone(), &weights(graph.parameter_count())).unwrap());
    Some([usize::MAX, 0].map(|exact_limit| {
        layer_norms(&network, &BoundOptions { exact_limit, ..Default::default() }).unwrap().remove(0)
    }))
}

#[test]
fn a_convolutions_norm_is_the_operators_and_not_the_kernels() {
    let window = Window { height: 3, width: 3, stride: 1, padding: 1 };
    let kernel = |values: &'static [f32]| move |_| Tensor::new(values, &Device::Cpu).unwrap();
    let [exact, _] = brackets(Shape::new(1, 8, 8), window, 1, kernel(&[1.; 9])).unwrap();
    assert!((exact.upper - 8.291).abs() < 1e-3);
    let [exact, forced] =
        brackets(Shape::new(1, 1, 6), window, 1, kernel(&[0., 0., 0., 1., 0., -1., 0., 0., 0.])).unwrap();
    assert!((exact.upper - 1.802).abs() < 1e-3 && forced.upper >= exact.upper);
}

#[test]
fn the_circular_bound_is_tight_on_real_image_sizes() {
    let (network, _) = problem("convnet:14", Shape::new(3, 32, 32), 10, 1, 0);
    for norm in layer_norms(&network, &BoundOptions { exact_limit: 0, ..Default::default() }).unwrap() {
        assert!(norm.lower <= norm.upper && norm.upper <= 1.1 * norm.lower, "{norm:?}");
    }
}

#[test]
fn pooling_and_residual_blocks_compose_by_their_rules() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(1, 16, 16)).unwrap();
    let branch = builder.conv("branch", x, Conv::new(1, 1).without_bias()).unwrap();
    let x = builder.add(x, branch).unwrap();
    let x = builder.average_pool(x, Window::tiling(2)).unwrap();
    let x = builder.max_pool(x, Window { height: 3, width: 3, stride: 2, padding: 1 }).unwrap();
    let x = builder.global_average_pool(x).unwrap();
    let network =
        Network::new(builder.finish(x).unwrap(), &Tensor::new(&[-3f32], &Device::Cpu).unwrap()).unwrap();
    let bound = upper_bound(&network, &BoundOptions::default()).unwrap();
    assert_close("bound", &[bound.value, bound.product], &[(1.0 + 3.0) * 0.5 * 2.0 / 4.0, 3.0], 1e-12);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_convolutions_norm_lies_in_its_bracket(
        (channels, height, width, units) in (1..4usize, 1..9usize, 1..9usize, 1..4usize),
        (rows, columns, stride, padding) in (1..5usize, 1..5usize, 1..4usize, 0..3usize),
        seed in any::<u64>(),
    ) {
        let window = Window { height: rows, width: columns, stride, padding };
        let found = brackets(Shape::new(channels, height, width), window, units, |count| uniform(&[count], seed));
        prop_assume!(found.is_some());
        let [exact, forced] = found.unwrap();
        prop_assert!(forced.upper >= exact.upper * (1.0 - 1e-12), "{forced:?} against {exact:?}");
        assert_close("Lanczos", &[forced.lower], &[exact.upper], 1e-2);
        prop_assert!(forced.lower <= exact.upper * (1.0 + 1e-9));
    }

    #[test]
    fn the_upper_bound_is_never_below_a_jacobian_norm(
        spec in prop::sample::select(vec!["mlp:1", "mlp:9", "convnet:1", "convnet:3,pooling=max", "resnet18:1", "resnet18:2"]),
        (channels, height, width, classes) in (1..4usize, 4..10usize, 4..10usize, 1..6usize),
        exact_limit in prop::sample::select(vec![0, 1024]),
        seed in any::<u64>(),
    ) {
        let (mut network, examples) = problem(spec, Shape::new(channels, height, width), classes, 8, seed);
        network.set_parameters(&uniform(&[network.graph().parameter_count()], seed))?;
        let network = in_double(&network);
        let bound = upper_bound(&network, &BoundOptions { exact_limit, steps: 5, seed })?;
        prop_assert!(lip_curvature::lipschitz(&network, examples.inputs())?.max() <= bound.value * (1.0 + 1e-12));
    }
}
