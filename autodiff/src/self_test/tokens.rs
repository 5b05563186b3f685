//! The passes of a graph on tokens, on the device and in float64 on the CPU.

use super::cases::{SAMPLES, uniform};
use super::passes::{backend, direction, rows};
use super::{Check, FLOAT32_TOLERANCE, relative_error};
use crate::tensors::to_host;
use crate::tokens::{LABELS, PADDING, PREVIOUS, SOURCE, TokenLoss};
use crate::{DType, Device, Graph, GraphBuilder, Mask, Network, Pass, Result, Tensor};

const VOCABULARY: usize = 11;
const LENGTH: usize = 5;
const SMOOTHING: f64 = 0.1;

type Compute = fn(&Network, &Tensor) -> Result<Vec<f64>>;

const PASSES: [(&str, Compute); 5] = [
    ("outputs", |network, batch| to_host(&network.outputs(batch)?)),
    ("gradient", |network, batch| to_host(&TokenLoss::new(network, batch, SMOOTHING)?.gradient()?.vector)),
    ("input gradient", |network, batch| {
        let norms = TokenLoss::new(network, batch, SMOOTHING)?.input_gradient_norms(SOURCE)?;
        Ok(norms.into_iter().flat_map(|norms| [norms.one_hot, norms.embedded]).collect())
    }),
    ("gradient norms", |network, batch| {
        Ok(network
            .run(Pass::over(batch), |group| group.gradient_norms(&rows(group, 0, group.classes())))?
            .values)
    }),
    ("Hessian product", |network, batch| {
        to_host(&TokenLoss::new(network, batch, SMOOTHING)?.hessian_product(&direction(network)?)?)
    }),
];

pub(super) fn check(device: &Device) -> [Check; PASSES.len()] {
    PASSES.map(|(pass, compute)| {
        Check::new("translation", pass, FLOAT32_TOLERANCE, || {
            let (graph, batch) = (graph()?, batch()?);
            let parameters = Tensor::from_iter(uniform("parameters", graph.parameter_count()), &Device::Cpu)?;
            let network =
                Network::with_backend(graph.clone(), &parameters.to_device(device)?, backend(device))?;
            let reference = Network::new(graph, &parameters.to_dtype(DType::F64)?)?;
            relative_error(&compute(&network, &batch)?, &compute(&reference, &batch)?)
        })
    })
}

/// One table serves both sentences and the output, under both kinds of mask.
fn graph() -> Result<Graph> {
    let mut builder = GraphBuilder::for_tokens(3, 2 * LENGTH)?;
    let table = builder.embedding("table", VOCABULARY, 6)?;
    let (source, target) = (builder.embed(table, SOURCE)?, builder.embed(table, PREVIOUS)?);
    let target = builder.multiply(target, 1.5)?;
    let target = builder.add_sinusoids(target)?;
    let own = builder.attention([target; 3], 2, Mask { causal: true, padding: None })?;
    let queries = builder.linear("queries", own, 6)?;
    let mixed =
        builder.attention([queries, source, source], 3, Mask { causal: false, padding: Some(SOURCE) })?;
    let logits = builder.unembed(table, mixed)?;
    let scores = builder.token_scores(logits, LABELS)?;
    builder.finish(scores)
}

/// Sentences of every length.
fn batch() -> Result<Tensor> {
    let tokens = uniform("tokens", SAMPLES * 3 * LENGTH).enumerate().map(|(at, value)| {
        let is_padding = at % LENGTH > at / (3 * LENGTH) % LENGTH;
        if is_padding { PADDING } else { 1 + (value.abs() * (VOCABULARY - 2) as f32) as u32 }
    });
    Ok(Tensor::from_iter(tokens, &Device::Cpu)?.reshape((SAMPLES, 3, 1, LENGTH))?)
}
