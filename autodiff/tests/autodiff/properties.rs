use lip_autodiff::{
    Conv, Error, Examples, Graph, GraphBuilder, Loss, Mask, Network, Node, Pass, Result, Shape, Tensor,
    Window,
};
use proptest::prelude::*;

use crate::support::*;

#[derive(Clone, Debug)]
enum Step {
    Conv(Conv),
    Relu,
    Average(Window),
    Max(Window),
    /// x + conv(relu(conv(x))).
    Residual,
    Gelu,
    Tanh,
    Silu,
    LayerNorm,
    BatchNorm,
    /// A class token and positions.
    Tokens,
    /// x + attention, or the first token's attention alone.
    Attention {
        heads: usize,
        width: usize,
        causal: bool,
        first: bool,
    },
}

fn window() -> impl Strategy<Value = Window> {
    (1..4usize, 1..4usize, 1..4usize, 0..3usize).prop_map(|(height, width, stride, padding)| Window {
        height,
        width,
        stride,
        padding,
    })
}

fn step(widest: usize) -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (1..=widest, 0..3usize).prop_map(|(channels, padding)| Step::Conv(Conv::new(channels, 3).padding(padding))),
        2 => (1..=widest, window(), any::<bool>()).prop_map(|(channels, window, bias)| Step::Conv(Conv { channels, window, bias })),
        4 => Just(Step::Relu),
        1 => window().prop_map(Step::Average),
        1 => window().prop_map(Step::Max),
        1 => Just(Step::Residual),
        4 => prop::sample::select(vec![Step::Gelu, Step::Tanh, Step::Silu, Step::LayerNorm, Step::BatchNorm, Step::Tokens]),
        2 => (1..4usize, 1..=widest / 3, any::<[bool; 2]>()).prop_map(|(heads, width, [causal, first])| Step::Attention { heads, width, causal, first }),
    ]
}

fn apply(builder: &mut GraphBuilder, x: Node, name: &str, step: &Step) -> Result<Node> {
    match *step {
        Step::Conv(conv) => builder.conv(name, x, conv),
        Step::Relu => builder.relu(x),
        Step::Average(window) => builder.average_pool(x, window),
        Step::Max(window) => builder.max_pool(x, window),
        Step::Residual => {
            let conv = Conv::new(builder.shape(x)?.channels, 3).padding(1);
            let branch = builder.conv(&format!("{name}.a"), x, conv)?;
            let branch = builder.relu(branch)?;
            let branch = builder.conv(&format!("{name}.b"), branch, conv)?;
            builder.add(branch, x)
        }
        Step::Gelu => builder.gelu(x),
        Step::Tanh => builder.tanh(x),
        Step::Silu => builder.silu(x),
        Step::LayerNorm => builder.layer_norm(name, x, 0.1),
        Step::BatchNorm => {
            let [mean, spread] =
                ["mean", "spread"].map(|what| normal(&[builder.shape(x).unwrap().channels], 0, what));
            builder.batch_norm(name, x, [&mean, &spread.sqr()?], 0.5)
        }
        Step::Tokens => {
            let x = builder.prepend_token(&format!("{name}.token"), x)?;
            let x = builder.add_sinusoids(x)?;
            builder.add_positions(&format!("{name}.positions"), x)
        }
        Step::Attention { heads, width, causal, first } => {
            let asking = if first { builder.first_token(x)? } else { x };
            let [queries, keys, values] = [("q", asking), ("k", x), ("v", x)]
                .map(|(part, x)| builder.linear(&format!("{name}.{part}"), x, heads * width).unwrap());
            let mixed = builder.attention([queries, keys, values], heads, Mask { causal, padding: None })?;
            let mixed = builder.multiply(mixed, 0.7)?;
            builder.add(mixed, queries)
        }
    }
}

/// A random graph, a number of samples and a seed. Steps that do not fit their input are left out.
fn problem(widest: usize) -> impl Strategy<Value = (Graph, usize, u64)> {
    let shape = (1..5usize, 1..14usize, 1..14usize)
        .prop_map(|(channels, height, width)| Shape::new(channels, height, width));
    let graph = (shape, prop::collection::vec(step(widest), 1..7), 2..20usize, any::<bool>()).prop_map(
        |(shape, steps, classes, clipped)| {
            let (mut builder, mut x) = GraphBuilder::new(shape).unwrap();
            for (index, step) in steps.iter().enumerate() {
                x = apply(&mut builder, x, &format!("layer{index}"), step).unwrap_or(x);
            }
            x = builder.dense("fc", x, classes).unwrap();
            x = if clipped { builder.relu(x).unwrap() } else { x };
            builder.finish(x).unwrap()
        },
    );
    (graph, 1..20usize, any::<u64>())
}

fn losses() -> impl Strategy<Value = Loss> {
    prop_oneof![Just(Loss::CrossEntropy), Just(Loss::Squared)]
}

/// The result of every pass, by name.
fn every_pass(network: &Network, examples: &Examples, seed: u64) -> Vec<(&'static str, Vec<f64>)> {
    let (inputs, graph) = (examples.inputs(), network.graph());
    let direction = normal(&[graph.parameter_count()], seed, "direction");
    let cotangents = normal(&[examples.count(), graph.output_count()], seed, "cotangents");
    let per_sample = |visit: fn(&mut dyn lip_autodiff::Group, Vec<f64>) -> Result<Vec<f64>>| {
        let visit = |group: &mut dyn lip_autodiff::Group| {
            let rows = group.map_rows(|sample, _| host(&cotangents.get(sample).unwrap()));
            visit(group, rows)
        };
        network.run::<_, Error>(Pass::over(inputs), visit).unwrap().values
    };
    vec![
        ("outputs", host(&network.outputs(inputs).unwrap())),
        ("gradient", host(&network.gradient(examples, Loss::CrossEntropy).unwrap().vector)),
        ("tangent", host(&network.tangent(inputs, &direction).unwrap())),
        ("input pullback", host(&network.input_pullback(inputs, &cotangents).unwrap())),
        ("Hessian product", host(&network.hessian_product(examples, Loss::Squared, &direction).unwrap())),
        ("Gram product", per_sample(|group, c| group.gram_product(&c))),
        ("Gram matrix", per_sample(|group, c| group.input_gram(&[c, group.outputs().to_vec()], None))),
        ("Gram matrix at a layer", per_sample(|group, c| group.input_gram(&[c], Some(0)))),
        ("gradient norms", per_sample(|group, c| group.gradient_norms(&c))),
    ]
}

/// Random graphs are seldom wide and long enough for several bands of tiles, a 2×2 image, or full groups.
#[test]
fn every_fast_convolution_matches_the_float64_reference() {
    for (side, channels, count) in [(2, 21, 45), (2, 64, 9), (4, 136, 19), (9, 6, 45), (14, 19, 19)] {
        let (mut builder, mut x) = GraphBuilder::new(Shape::new(3, side, side)).unwrap();
        for (name, channels) in [("a", channels), ("b", channels + 3), ("c", channels)] {
            x = builder.conv(name, x, Conv::new(channels, 3).padding(1)).unwrap();
        }
        let logits = builder.dense("fc", x, 3).unwrap();
        assert_float32_matches(&builder.finish(logits).unwrap(), count, 0);
    }
}

/// A layer that widens takes its weight gradient on its pullback's tiles: in bands, or in chunks of weights.
#[test]
fn a_gradient_that_shares_its_pullbacks_tiles_matches_the_float64_reference() {
    for (side, channels, units, padding) in [(4, 30, 75, 1), (4, 61, 139, 1), (13, 14, 37, 0), (10, 5, 19, 2)]
    {
        let (mut builder, x) = GraphBuilder::new(Shape::new(2, side, side)).unwrap();
        let x = builder.conv("a", x, Conv::new(channels, 1)).unwrap();
        let x = builder.conv("b", x, Conv::new(units, 3).padding(padding)).unwrap();
        let logits = builder.dense("fc", x, 3).unwrap();
        assert_float32_matches(&builder.finish(logits).unwrap(), 37, 0);
    }
}

#[test]
fn a_convolution_that_sees_only_padding_gives_its_biases() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(2, 1, 1)).unwrap();
    let x = builder.conv("a", x, Conv::new(37, 1)).unwrap();
    let blind = builder.conv("b", x, Conv::new(37, 1).padding(1).stride(3)).unwrap();
    let logits = builder.add(blind, x).unwrap();
    let graph = builder.finish(logits).unwrap();
    for count in [1, 19] {
        assert_float32_matches(&graph, count, 0);
    }
}

/// Large images are never stored between a ReLU and a 2×2 average, unless a copy stands in between. Both graphs
/// switch the same ReLUs, which float64 would not.
#[test]
fn averaging_inside_a_convolution_changes_no_result() {
    for (channels, units, [height, width], padding, readers) in
        [(6, 9, [24, 22], 1, 1), (19, 37, [14, 12], 0, 2), (12, 16, [14, 14], 2, 1)]
    {
        let graph = |with_copy: bool| {
            let (mut builder, x) = GraphBuilder::new(Shape::new(2, height, width))?;
            let x = builder.conv("a", x, Conv::new(channels, 1))?;
            let x = builder.conv("b", x, Conv::new(units, 3).padding(padding))?;
            let x = builder.relu(x)?;
            let x = if with_copy { builder.average_pool(x, Window::tiling(1))? } else { x };
            let mut sum = builder.average_pool(x, Window::tiling(2))?;
            for _ in 1..readers {
                let again = builder.average_pool(x, Window::tiling(2))?;
                sum = builder.add(sum, again)?;
            }
            let logits = builder.dense("fc", sum, 3)?;
            builder.finish(logits)
        };
        let [fused, apart] = [false, true].map(|with_copy| graph(with_copy).unwrap());
        let (parameters, examples) = (weights(&fused, 0), examples(&fused, 45, 0));
        for networks in tuned(&fused, &parameters).zip(tuned(&apart, &parameters)) {
            let [got, want] = [networks.0, networks.1].map(|network| {
                let training =
                    network.batch_gradient(&examples, &Vec::from_iter(0..45), Loss::Squared).unwrap();
                [every_pass(&network, &examples, 0), vec![("training gradient", host(&training.vector))]]
                    .concat()
            });
            for ((name, got), (_, want)) in got.iter().zip(&want) {
                assert_close(name, got, want, 1e-5);
            }
        }
    }
}

/// Random graphs are seldom wide enough for threads to share a layer.
#[test]
fn one_sample_through_wide_layers_matches_the_reference_on_any_threads() {
    let (mut builder, mut x) = GraphBuilder::new(Shape::new(3, 13, 12)).unwrap();
    for (name, channels, stride) in [("a", 75, 1), ("b", 101, 1), ("c", 470, 2), ("d", 45, 2)] {
        x = builder.conv(name, x, Conv::new(channels, 3).padding(1).stride(stride)).unwrap();
    }
    let logits = builder.dense("fc", x, 3).unwrap();
    let graph = builder.finish(logits).unwrap();
    assert_float32_matches(&graph, 1, 0);
    assert_same_bits(&graph, 1, 0, 3);
}

/// Random graphs seldom have heads of several vectors, or many vectors of keys.
#[test]
fn one_sample_through_wide_attention_matches_the_reference() {
    for (heads, width, causal, first) in [(3, 77, false, false), (5, 3, true, false), (2, 32, false, true)] {
        let (mut builder, mut x) = GraphBuilder::new(Shape::new(19, 9, 9)).unwrap();
        let steps =
            [Step::Tokens, Step::LayerNorm, Step::Attention { heads, width, causal, first }, Step::Gelu];
        for (index, step) in steps.iter().enumerate() {
            x = apply(&mut builder, x, &format!("layer{index}"), step).unwrap();
        }
        let logits = builder.dense("fc", x, 3).unwrap();
        assert_float32_matches(&builder.finish(logits).unwrap(), 1, 0);
    }
}

/// Over 2²³ values for one sample, so that the samples go through one at a time.
#[test]
fn a_batch_through_a_large_network_matches_the_reference() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(2, 64, 64)).unwrap();
    let x = builder.conv("conv", x, Conv::new(2050, 1)).unwrap();
    let logits = builder.global_average_pool(x).unwrap();
    let graph = builder.finish(logits).unwrap();
    let (parameters, examples) = (weights(&graph, 0), examples(&graph, 5, 0));
    let [got, want] = [Network::new(graph.clone(), &parameters).unwrap(), reference(&graph, &parameters)]
        .map(|network| host(&network.gradient(&examples, Loss::Squared).unwrap().vector));
    assert_close("gradient", &got, &want, 1e-4);
}

/// Few samples and many have kernels of their own, and each set its own copy of the weights.
#[test]
fn new_parameters_reach_passes_of_every_size() {
    let (mut builder, x) = GraphBuilder::new(Shape::new(2, 5, 5)).unwrap();
    let x = builder.conv("conv", x, Conv::new(4, 3)).unwrap();
    let graph = builder.finish(x).unwrap();
    let mut network = Network::new(graph.clone(), &weights(&graph, 0)).unwrap();
    for (seed, counts) in (1..).zip([&[1][..], &[20], &[1, 20], &[], &[20, 1], &[1], &[1, 20]]) {
        let parameters = weights(&graph, seed);
        network.set_parameters(&parameters).unwrap();
        for &count in counts {
            let examples = examples(&graph, count, seed);
            let [got, want] = [&network, &reference(&graph, &parameters)]
                .map(|network| host(&network.outputs(examples.inputs()).unwrap()));
            assert_close("outputs", &got, &want, 1e-5);
        }
    }
}

fn assert_same_bits(graph: &Graph, count: usize, seed: u64, threads: usize) {
    let examples = examples(graph, count, seed);
    let mut network = Network::new(graph.clone(), &weights(graph, seed)).unwrap();
    let [one, many] = [1, threads].map(|threads| {
        network.set_threads(threads);
        every_pass(&network, &examples, seed)
    });
    assert!(one == many);
}

fn assert_float32_matches(graph: &Graph, count: usize, seed: u64) {
    let (parameters, examples) = (weights(graph, seed), examples(graph, count, seed));
    let want = every_pass(&reference(graph, &parameters), &examples, seed);
    for network in float32(graph, &parameters) {
        for ((name, got), (_, want)) in every_pass(&network, &examples, seed).iter().zip(&want) {
            assert_close(name, got, want, 1e-4);
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn float32_kernels_match_the_float64_reference((graph, count, seed) in prop_oneof![problem(8), problem(64)]) {
        assert_float32_matches(&graph, count, seed);
    }

    #[test]
    fn one_sample_or_two_match_it_too((graph, count, seed) in prop_oneof![problem(8), problem(64)]) {
        assert_float32_matches(&graph, 1 + count % 2, seed);
    }

    #[test]
    fn pullbacks_are_the_adjoints_of_tangents((graph, count, seed) in problem(8)) {
        let (network, examples) = (reference(&graph, &weights(&graph, seed)), examples(&graph, count, seed));
        let x = examples.inputs();
        let c = normal(&[count, graph.output_count()], seed, "cotangents");
        let (v, t) = (normal(&[graph.parameter_count()], seed, "direction"), normal(x.dims(), seed, "tangents"));
        let forward = [dot(&network.tangent(x, &v)?, &c), dot(&network.input_tangent(x, &t)?, &c)];
        let backward = [dot(&network.pullback(x, &c)?, &v), dot(&network.input_pullback(x, &c)?, &t)];
        assert_close("⟨Jv, c⟩", &forward[..1], &backward[..1], 1e-9);
        assert_close("⟨Jt, c⟩", &forward[1..], &backward[1..], 1e-9);
    }

    #[test]
    fn derivatives_match_finite_differences((graph, count, seed) in problem(6), loss in losses()) {
        const STEP: f64 = 1e-8;
        let (parameters, examples) = (double(&weights(&graph, seed)), examples(&graph, count.min(4), seed));
        let v = double(&normal(&[graph.parameter_count()], seed, "direction"));
        let network = reference(&graph, &parameters);
        let at = |step: f64| reference(&graph, &(&parameters + (&v * step).unwrap()).unwrap()).gradient(&examples, loss).unwrap();
        let (ahead, behind) = (at(STEP), at(-STEP));
        let slope = |ahead: &Tensor, behind: &Tensor| host(&((ahead - behind).unwrap() / (2.0 * STEP)).unwrap());

        let derivative = dot(&network.gradient(&examples, loss)?.vector, &v);
        prop_assert!(((ahead.loss - behind.loss) / (2.0 * STEP) - derivative).abs() <= 1e-5 * (1.0 + derivative.abs()));
        assert_close("Hv", &host(&network.hessian_product(&examples, loss, &v)?), &slope(&ahead.vector, &behind.vector), 1e-5);

        let (x, t) = (double(examples.inputs()), double(&normal(examples.inputs().dims(), seed, "tangents")));
        let moved = |step: f64| network.outputs(&(&x + (&t * step).unwrap()).unwrap()).unwrap();
        assert_close("Jt", &host(&network.input_tangent(&x, &t)?), &slope(&moved(STEP), &moved(-STEP)), 1e-5);
    }

    #[test]
    fn the_hessian_is_symmetric((graph, count, seed) in problem(8), loss in losses()) {
        let (network, examples) = (reference(&graph, &weights(&graph, seed)), examples(&graph, count, seed));
        let [u, v] = ["u", "v"].map(|name| normal(&[graph.parameter_count()], seed, name));
        let form = |a, b| dot(&network.hessian_product(&examples, loss, a).unwrap(), b);
        assert_close("uᵀHv", &[form(&u, &v)], &[form(&v, &u)], 1e-9);
    }

    #[test]
    fn gradient_norms_are_those_of_single_samples((graph, count, seed) in problem(8)) {
        let (network, examples) = (reference(&graph, &weights(&graph, seed)), examples(&graph, count.min(3), seed));
        let norms = network.run(Pass::over(examples.inputs()), |group| {
            group.gradient_norms(&group.map_rows(|sample, logits| Loss::Squared.gradient(logits, examples.target(sample))))
        })?;
        for (sample, got) in norms.values.chunks(graph.parameters().len()).enumerate() {
            let gradient = host(&network.gradient(&examples.select(&[sample])?, Loss::Squared)?.vector);
            let square = |parameter: &lip_autodiff::Parameter| gradient[parameter.range.clone()].iter().map(|g| g * g).sum();
            assert_close("‖gₙ‖²", got, &graph.parameters().iter().map(square).collect::<Vec<f64>>(), 1e-10);
        }
    }

    #[test]
    fn the_thread_count_changes_no_bit((graph, _, seed) in problem(16), count in 17..90usize, threads in 2..9usize) {
        assert_same_bits(&graph, count, seed, threads);
    }
}
