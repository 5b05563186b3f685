use lip_autodiff::{
    Conv, DType, Device, Error, Examples, GraphBuilder, Loss, Network, Pass, Shape, Tensor, VarBuilder,
    Window,
};

use crate::support::*;

fn network() -> Network {
    let (mut builder, x) = GraphBuilder::new(Shape::new(1, 2, 2)).unwrap();
    let y = builder.dense("fc", x, 3).unwrap();
    let graph = builder.finish(y).unwrap();
    Network::new(graph.clone(), &weights(&graph, 0)).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn layers_that_do_not_fit_are_refused_by_name() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(3, 4, 4)).unwrap();
    assert_refused(builder.conv("big", x, Conv::new(2, 5)), "big: a 5×5 window");
    assert_refused(builder.conv("still", x, Conv::new(2, 3).stride(0)), "stride 0");
    assert_refused(builder.conv("empty", x, Conv::new(0, 3)), "0×2×2");
    assert_refused(builder.conv("vast", x, Conv::new(usize::MAX, 3).padding(usize::MAX)), "vast");
    assert_refused(builder.dense("vast", x, 1 << 25), "parameters");
    assert_refused(builder.max_pool(x, Window { padding: 2, ..Window::tiling(2) }), "padding");
    let y = builder.conv("conv", x, Conv::new(2, 3)).unwrap();
    assert_refused(builder.conv("conv", x, Conv::new(2, 3)), "another layer");
    assert_refused(builder.add(x, y), "3×4×4 and 2×2×2");
    assert_refused(GraphBuilder::new(Shape::new(1, 1, 1)).unwrap().0.relu(y), "another graph");
}

#[test]
fn data_that_does_not_fit_is_refused() {
    let (network, inputs) = (network(), normal(&[2, 1, 2, 2], 0, "inputs"));
    assert_refused(network.outputs(&normal(&[2, 1, 2, 3], 0, "inputs")), "N×1×2×2");
    assert_refused(network.outputs(&normal(&[0, 1, 2, 2], 0, "inputs")), "no samples");
    assert_refused(network.tangent(&inputs, &normal(&[3], 0, "direction")), "the direction has shape [3]");
    assert_refused(Examples::new(&inputs, vec![0]), "2 inputs but 1 labels");
    assert_refused(
        Examples::new(&Tensor::new(&[[0f32], [f32::NAN]], &Device::Cpu).unwrap(), vec![0, 0]),
        "sample 1",
    );
    let examples = Examples::new(&inputs, vec![0, 3]).unwrap();
    assert_refused(network.gradient(&examples, Loss::CrossEntropy), "sample 1 has label 3");
    assert_refused(
        network.batch_gradient(&examples.with_labels(vec![0, 0]).unwrap(), &[2], Loss::Squared),
        "sample 2",
    );
}

#[test]
fn a_failed_pass_leaves_nothing_behind() {
    let network = network();
    let examples = examples(network.graph(), 100, 0);
    let gradient = || host(&network.gradient(&examples, Loss::Squared).unwrap().vector);
    let before = gradient();
    let failed = network.sum(Pass::over(examples.inputs()), |group| {
        group.accumulate_pullback(&vec![1.0; group.outputs().len()])?;
        if group.samples().contains(&50) { group.tangent().map(drop) } else { Ok(()) }
    });
    assert_refused(failed, "no direction");
    assert_eq!(gradient(), before);
}

#[test]
fn named_parameters_must_be_exactly_the_graphs() {
    let network = network();
    let graph = network.graph();
    let mut named = graph.unflatten(network.parameters()).unwrap();
    let source = VarBuilder::from_tensors(named.clone(), DType::F32, &Device::Cpu);
    assert_eq!(host(&graph.flatten_from(&source).unwrap()), host(network.parameters()));
    named.insert("extra".into(), network.parameters().clone());
    assert_refused(graph.flatten(&named), "no parameter extra");
    named.insert("fc.bias".into(), network.parameters().clone());
    assert_refused(graph.flatten(&named), "fc.bias has shape [15]");
    named.remove("fc.weight");
    assert_refused(graph.flatten(&named), "fc.weight is missing");
}
