use std::assert_matches;

use lip_autodiff::tokens::{PADDING, TokenLoss};
use lip_autodiff::{Device, Error, Graph, GraphBuilder, Mask, Network, Pass, Tensor, random};
use proptest::prelude::*;
use rand::RngExt;

use crate::support::*;

/// One table serves both sequences and the output. The second sequence attends to itself and to the first.
fn tied_graph(vocabulary: usize, heads: usize, width: usize) -> Graph {
    let mut builder = GraphBuilder::for_tokens(3, 12).unwrap();
    let table = builder.embedding("table", vocabulary, heads * width).unwrap();
    let [source, target] = [0, 1].map(|sequence| {
        let embedded = builder.embed(table, sequence).unwrap();
        builder.add_sinusoids(embedded).unwrap()
    });
    let own = builder.attention([target; 3], heads, Mask { causal: true, padding: None }).unwrap();
    let queries = builder.linear("queries", own, heads * width).unwrap();
    let other = builder
        .attention([queries, source, source], heads, Mask { causal: false, padding: Some(0) })
        .unwrap();
    let sum = builder.add(own, other).unwrap();
    let features = builder.layer_norm("norm", sum, 0.1).unwrap();
    let logits = builder.unembed(table, features).unwrap();
    let scores = builder.token_scores(logits, 2).unwrap();
    builder.finish(scores).unwrap()
}

/// Sentences of random lengths. The last two sequences of a sample have the same length.
fn batch(count: usize, length: usize, vocabulary: usize, seed: u64) -> Tensor {
    let mut stream = random::stream(seed, "tokens", 0);
    let mut values = Vec::new();
    for _ in 0..count {
        let [source, target] = [0; 2].map(|_| stream.random_range(1..=length));
        for (at, filled) in
            [source, target, target].into_iter().flat_map(|filled| (0..length).map(move |at| (at, filled)))
        {
            values.push(if at < filled { stream.random_range(1..vocabulary as u32) } else { PADDING });
        }
    }
    Tensor::from_vec(values, (count, 3, 1, length), &Device::Cpu).unwrap()
}

fn problem() -> impl Strategy<Value = (Graph, Tensor, u64)> {
    (
        2..40usize,
        1..4usize,
        2..8usize,
        prop_oneof![2 => 1..20usize, 1 => 1..3usize],
        1..=12usize,
        any::<u64>(),
    )
        .prop_map(|(vocabulary, heads, width, count, length, seed)| {
            (tied_graph(vocabulary, heads, width), batch(count, length, vocabulary, seed), seed)
        })
}

/// Each sample's loss, wrong tokens and two input gradient norms.
fn per_sample(network: &Network, batch: &Tensor) -> Vec<f64> {
    let loss = TokenLoss::new(network, batch, 0.1).unwrap();
    let both = loss.totals().unwrap().into_iter().zip(loss.input_gradient_norms(0).unwrap());
    both.flat_map(|(totals, norms)| [totals.loss, totals.wrong as f64, norms.one_hot, norms.embedded])
        .collect()
}

fn gradient_norms(network: &Network, batch: &Tensor, cotangents: &Tensor) -> Vec<f64> {
    let norms = network.run(Pass::over(batch), |group| {
        group.gradient_norms(&group.map_rows(|sample, _| host(&cotangents.get(sample).unwrap())))
    });
    norms.unwrap().values
}

fn cotangents(batch: &Tensor, seed: u64) -> Tensor {
    normal(&[batch.dims()[0], 4 * batch.dims()[3]], seed, "cotangents")
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn tuned_kernels_match_the_float64_reference((graph, batch, seed) in problem()) {
        let (parameters, v) = (weights(&graph, seed), normal(&[graph.parameter_count()], seed, "direction"));
        let passes = |network: &Network| {
            let loss = TokenLoss::new(network, &batch, 0.1).unwrap();
            let (gradient, product) = (loss.gradient().unwrap().vector, loss.hessian_product(&v).unwrap());
            let tangent = network.tangent(&batch, &v).unwrap();
            [host(&gradient), host(&product), host(&tangent), per_sample(network, &batch), gradient_norms(network, &batch, &cotangents(&batch, seed))]
        };
        let want = passes(&reference(&graph, &parameters));
        for network in tuned(&graph, &parameters) {
            for (index, (got, want)) in passes(&network).iter().zip(&want).enumerate() {
                assert_close(&format!("pass {index}"), got, want, 1e-4);
            }
        }
    }

    #[test]
    fn derivatives_match_finite_differences((graph, batch, seed) in problem()) {
        const STEP: f64 = 1e-6;
        let (parameters, v) = (double(&weights(&graph, seed)), double(&normal(&[graph.parameter_count()], seed, "direction")));
        let [ahead, here, behind] = [STEP, 0.0, -STEP].map(|step| reference(&graph, &(&parameters + (&v * step).unwrap()).unwrap()));
        let gradient = |network| TokenLoss::new(network, &batch, 0.1).unwrap().gradient().unwrap();
        let (ahead, behind) = (gradient(&ahead), gradient(&behind));
        assert_close("⟨g, v⟩", &[dot(&gradient(&here).vector, &v)], &[(ahead.loss - behind.loss) / (2.0 * STEP)], 1e-5);
        let slope = ((ahead.vector - behind.vector)? / (2.0 * STEP))?;
        assert_close("Hv", &host(&TokenLoss::new(&here, &batch, 0.1)?.hessian_product(&v)?), &host(&slope), 1e-6);
    }

    #[test]
    fn tied_gradients_are_summed_before_they_are_squared((graph, batch, seed) in problem()) {
        let (network, c) = (reference(&graph, &weights(&graph, seed)), cotangents(&batch, seed));
        for (sample, got) in gradient_norms(&network, &batch, &c).chunks(graph.parameters().len()).enumerate() {
            let gradient = host(&network.pullback(&batch.narrow(0, sample, 1)?, &c.narrow(0, sample, 1)?)?);
            let square = |parameter: &lip_autodiff::Parameter| gradient[parameter.range.clone()].iter().map(|g| g * g).sum();
            assert_close("‖gₙ‖²", got, &graph.parameters().iter().map(square).collect::<Vec<f64>>(), 1e-10);
        }
    }

    #[test]
    fn padding_and_other_sentences_change_no_result((graph, batch, seed) in problem()) {
        for network in every_backend(&graph, &weights(&graph, seed)) {
            for (sample, together) in per_sample(&network, &batch).chunks(4).enumerate().take(3) {
                let alone = batch.narrow(0, sample, 1)?.pad_with_zeros(3, 0, 12 - batch.dims()[3])?;
                assert_close("a sentence", &per_sample(&network, &alone), together, 1e-5);
            }
        }
    }
}

#[test]
fn bad_tokens_and_input_derivatives_are_errors() {
    let graph = tied_graph(5, 1, 2);
    let network = Network::new(graph.clone(), &weights(&graph, 0)).unwrap();
    for value in [5f32, -1.0, 0.5, f32::NAN] {
        let batch = Tensor::new(&[[[[1f32, 1.0]], [[1.0, value]], [[1.0, 1.0]]]], &Device::Cpu).unwrap();
        assert_matches!(network.outputs(&batch), Err(Error::Token { sample: 0, channel: 1, .. }));
    }
    assert_matches!(network.outputs(&batch(2, 13, 5, 0)), Err(Error::InputShape { .. }));
    let good = batch(2, 3, 5, 0);
    assert_matches!(network.input_pullback(&good, &cotangents(&good, 0)), Err(Error::IntegerInputs));
    assert_matches!(TokenLoss::new(&network, &good, 1.5), Err(Error::Smoothing(_)));
    let empty = good.zeros_like().unwrap();
    assert_matches!(TokenLoss::new(&network, &empty, 0.0).unwrap().gradient(), Err(Error::NoSamples));

    let mut builder = GraphBuilder::for_tokens(1, 4).unwrap();
    let table = builder.embedding("table", 5, 2).unwrap();
    let embedded = builder.embed(table, 0).unwrap();
    let pooled = builder.global_average_pool(embedded).unwrap();
    assert!(builder.embed(table, 1).is_err() && builder.finish(pooled).is_err());
}
