//! Small inputs on which other libraries have gone wrong.

use lip_autodiff::{
    Backend, Conv, Device, Examples, Graph, GraphBuilder, Loss, Mask, Network, Node, Result, Shape, Tensor,
    Window, tensors,
};

use crate::support::*;

fn tensor(values: &[f32], dims: &[usize]) -> Tensor {
    Tensor::from_slice(values, dims, &Device::Cpu).unwrap()
}

/// `body` followed by a dense layer.
fn graph(input: Shape, classes: usize, body: impl FnOnce(&mut GraphBuilder, Node) -> Result<Node>) -> Graph {
    let (mut builder, x) = GraphBuilder::new(input).unwrap();
    let x = body(&mut builder, x).unwrap();
    let y = builder.dense("fc", x, classes).unwrap();
    builder.finish(y).unwrap()
}

/// Checks the input gradient of the sum of `body`'s values on every backend.
fn assert_gradient(
    shape: Shape,
    input: &[f32],
    body: impl FnOnce(&mut GraphBuilder, Node) -> Result<Node>,
    want: &[f64],
) {
    let graph = graph(shape, 1, body);
    let parameters = tensor(&vec![1.0; graph.parameter_count()], &[graph.parameter_count()]);
    // One sample has kernels of its own.
    for count in [1, 9] {
        let inputs = tensor(&input.repeat(count), &[count, shape.channels, shape.height, shape.width]);
        for network in every_backend(&graph, &parameters) {
            let pulled = network.input_pullback(&inputs, &tensor(&vec![1.0; count], &[count, 1])).unwrap();
            assert_eq!(host(&pulled), want.repeat(count));
        }
    }
}

fn small_convnet(input: Shape) -> Graph {
    graph(input, 3, |builder, x| {
        let x = builder.conv("a", x, Conv::new(14, 3).padding(1))?;
        let x = builder.relu(x)?;
        let x = builder.conv("b", x, Conv::new(28, 3).padding(1))?;
        builder.relu(x)
    })
}

#[test]
fn max_pooling_passes_the_whole_gradient_to_the_first_maximum() {
    let pool = |builder: &mut GraphBuilder, x| builder.max_pool(x, Window::tiling(2));
    assert_gradient(Shape::new(1, 2, 2), &[4., 1., 2., 3.], pool, &[1., 0., 0., 0.]);
    assert_gradient(Shape::new(1, 2, 2), &[1., 3., 3., 2.], pool, &[0., 1., 0., 0.]);
    assert_gradient(Shape::new(1, 2, 2), &[-5.; 4], pool, &[1., 0., 0., 0.]);
}

#[test]
fn relu_has_derivative_zero_at_zero() {
    assert_gradient(
        Shape::new(4, 1, 1),
        &[-1., 0., -0., 1.],
        |builder, x| builder.relu(x),
        &[0., 0., 0., 1.],
    );
}

#[test]
fn pooling_seven_to_three_leaves_out_the_last_row_and_column() {
    let want: Vec<f64> =
        (0..49).map(|pixel| if pixel / 7 < 6 && pixel % 7 < 6 { 0.25 } else { 0.0 }).collect();
    assert_gradient(
        Shape::new(1, 7, 7),
        &[1.; 49],
        |builder, x| builder.average_pool(x, Window::tiling(2)),
        &want,
    );
}

#[test]
fn stride_two_on_eight_by_seven_counts_each_pixels_windows() {
    let (rows, columns) = ([1., 2., 1., 2., 1., 2., 1., 1.], [1., 2., 1., 2., 1., 2., 1.]);
    let want: Vec<f64> = rows.iter().flat_map(|row| columns.map(|column| row * column)).collect();
    assert_gradient(
        Shape::new(1, 8, 7),
        &[1.; 56],
        |builder, x| builder.conv("c", x, Conv::new(1, 3).stride(2).padding(1)),
        &want,
    );
}

#[test]
fn unequal_batches_weigh_each_sample_alike() {
    // For f = wx + b and the squared loss, sample n's curvature in w is xₙ².
    let graph = graph(Shape::new(1, 1, 1), 1, |_, x| Ok(x));
    let examples = Examples::new(&tensor(&[1., 1., 1., 5f32.sqrt()], &[4, 1]), vec![0; 4]).unwrap();
    let network =
        Network::with_backend(graph, &tensor(&[0.5, 0.], &[2]), Backend::Candle { batch_size: Some(3) })
            .unwrap();
    let product = network.hessian_product(&examples, Loss::Squared, &tensor(&[1., 0.], &[2])).unwrap();
    assert_close("curvature", &host(&product)[..1], &[2.0], 1e-6);
}

#[test]
fn unused_parameters_get_zeros() {
    let graph =
        graph(Shape::new(2, 4, 4), 3, |builder, x| builder.conv("unused", x, Conv::new(2, 3)).map(|_| x));
    let (examples, unused) = (examples(&graph, 5, 0), graph.layer("unused").unwrap().range());
    for network in every_backend(&graph, &weights(&graph, 0)) {
        let gradient = network.gradient(&examples, Loss::CrossEntropy).unwrap().vector;
        for vector in
            [network.hessian_product(&examples, Loss::CrossEntropy, &weights(&graph, 1)).unwrap(), gradient]
        {
            let (zeros, rest) = (&host(&vector)[unused.clone()], &host(&vector)[unused.end..]);
            assert!(zeros.iter().all(|&value| value == 0.0) && rest.iter().all(|&value| value != 0.0));
        }
    }
}

#[test]
fn steps_write_over_old_parameters_only_if_nobody_holds_them() {
    let graph = graph(Shape::new(2, 4, 4), 3, |builder, x| {
        builder.conv("unused", x, Conv::new(2, 3))?;
        // Most of its taps see only padding, and are not stored.
        builder.conv("used", x, Conv::new(11, 3).padding(1).stride(4))
    });
    for count in [1, 9] {
        let examples = examples(&graph, count, 0);
        let gradient = |network: &Network| network.gradient(&examples, Loss::CrossEntropy).unwrap().vector;
        let mut network = Network::new(graph.clone(), &weights(&graph, 0)).unwrap();
        let mut held = Vec::new();
        for seed in 1..8 {
            network.step_parameters(|_| Ok::<_, lip_autodiff::Error>(weights(&graph, seed))).unwrap();
            let fresh = Network::new(graph.clone(), &weights(&graph, seed)).unwrap();
            held.push((gradient(&network), gradient(&fresh)));
            if seed % 3 == 0 {
                held.push((network.parameters().clone(), weights(&graph, seed)));
            }
        }
        held.iter().for_each(|(got, want)| assert_eq!(host(got), host(want)));
    }
}

#[test]
fn the_squared_loss_is_half_the_sum_over_outputs() {
    assert_eq!(Loss::Squared.value(&[2.0, 3.0, -1.0], 1), (4.0 + 4.0 + 1.0) / 2.0);
    assert_eq!(Loss::Squared.gradient(&[2.0, 3.0, -1.0], 1), [2.0, 2.0, -1.0]);
}

#[test]
fn huge_logits_give_a_finite_loss_and_gradient() {
    let graph = graph(Shape::new(1, 1, 1), 2, |_, x| Ok(x));
    let examples = Examples::new(&tensor(&[1., 1.], &[2, 1]), vec![0, 1]).unwrap();
    for network in every_backend(&graph, &tensor(&[1e4, -1e4, 0., 0.], &[4])) {
        let gradient = network.gradient(&examples, Loss::CrossEntropy).unwrap();
        assert_eq!((gradient.loss, gradient.error), (1e4, Some(0.5)));
        assert_eq!(host(&gradient.vector), [0.5, -0.5, 0.5, -0.5]);
    }
}

#[test]
fn a_confident_sample_keeps_its_tiny_gradient() {
    let graph = graph(Shape::new(1, 1, 1), 2, |_, x| Ok(x));
    let examples = Examples::new(&tensor(&[1.], &[1, 1]), vec![0]).unwrap();
    let doubt = (-60f64).exp();
    for network in every_backend(&graph, &tensor(&[30., -30., 0., 0.], &[4])) {
        let gradient = network.gradient(&examples, Loss::CrossEntropy).unwrap();
        assert_close("loss", &[gradient.loss], &[doubt], 1e-12);
        assert_close("gradient", &host(&gradient.vector), &[-doubt, doubt, -doubt, doubt], 1e-6);
    }
}

#[test]
fn a_sample_is_untouched_by_its_neighbours_and_by_earlier_groups() {
    let graph = small_convnet(Shape::new(2, 8, 8));
    let (examples, cotangents) = (examples(&graph, 19, 0), normal(&[19, 3], 0, "cotangents"));
    for network in tuned(&graph, &weights(&graph, 0)) {
        let all = network.input_pullback(examples.inputs(), &cotangents).unwrap();
        // Five samples are too many for the single sample's kernels, which round differently.
        for first in [0, 14] {
            let rows = |tensor: &Tensor| tensor.narrow(0, first, 5).unwrap();
            assert_eq!(
                host(&network.input_pullback(&rows(examples.inputs()), &rows(&cotangents)).unwrap()),
                host(&rows(&all))
            );
        }
    }
}

#[test]
fn a_training_gradient_takes_only_its_batch() {
    let graph = small_convnet(Shape::new(2, 8, 8));
    let (parameters, examples, batch) = (weights(&graph, 0), examples(&graph, 30, 1), [29, 3, 3, 11, 0]);
    for network in every_backend(&graph, &parameters) {
        let want = network.gradient(&examples.select(&batch).unwrap(), Loss::CrossEntropy).unwrap();
        let got = network.batch_gradient(&examples, &batch, Loss::CrossEntropy).unwrap();
        assert_close("gradient", &host(&got.vector), &host(&want.vector), 1e-4);
    }
}

#[test]
fn a_nan_survives_relu_and_max_pooling() {
    let graph =
        graph(Shape::new(1, 2, 2), 1, |builder, x| builder.relu(x).and_then(|x| builder.global_max_pool(x)));
    for network in every_backend(&graph, &tensor(&[1., 0.], &[2])) {
        assert!(host(&network.outputs(&tensor(&[1., f32::NAN, 3., 2.], &[1, 1, 2, 2])).unwrap())[0].is_nan());
    }
}

#[test]
fn only_a_zero_marks_padding() {
    let mut builder = GraphBuilder::for_tokens(2, 3).unwrap();
    let table = builder.embedding("table", 4, 2).unwrap();
    let x = builder.embed(table, 0).unwrap();
    let mixed = builder.attention([x; 3], 1, Mask { causal: false, padding: Some(1) }).unwrap();
    let graph = builder.finish(mixed).unwrap();
    for network in every_backend(&graph, &weights(&graph, 0)) {
        let marked =
            |mark| host(&network.outputs(&tensor(&[1., 2., 3., 1., mark, 1.], &[1, 2, 1, 3])).unwrap());
        assert_eq!(marked(0.5), marked(1.0));
        assert_ne!(marked(0.0), marked(1.0));
    }
}

#[test]
fn long_vectors_are_summed_and_searched_to_their_ends() {
    let graph = small_convnet(Shape::new(1, 2, 2));
    for network in every_backend(&graph, &weights(&graph, 0)) {
        for count in [3, 8192, 20_001u32] {
            let placed = |values: &[f64]| tensors::from_host(values, network.parameters()).unwrap();
            let mut values: Vec<f64> = (1..=count).map(f64::from).collect();
            let (vector, n) = (placed(&values), f64::from(count));
            assert_eq!(tensors::dot(&vector, &vector).unwrap(), n * (n + 1.0) * (2.0 * n + 1.0) / 6.0);
            assert_eq!(tensors::first_non_finite(&vector).unwrap(), None);
            values[count as usize - 1] = f64::INFINITY;
            assert_eq!(tensors::first_non_finite(&placed(&values)).unwrap(), Some(count as usize - 1));
        }
    }
}
