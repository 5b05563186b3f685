//! The translation Transformer: post-norm, with ReLU and sinusoidal positions, in `torch.nn.Transformer`'s names.

use lip_autodiff::tokens::{LABELS, LONGEST, PREVIOUS, SOURCE};
use lip_autodiff::{Embedding, GraphBuilder, Mask, Node, Wiring};
use serde::{Deserialize, Serialize};

use crate::attention::{Attention, Names};
use crate::init::{Draw, Start};
use crate::{Graph, Init, Network, Result};

const EPSILON: f64 = 1e-5;
const NAMES: Names = Names { stacked: Some(["in_proj_weight", "in_proj_bias"]), output: "out_proj" };
const OVER_SOURCE: Mask = Mask { causal: false, padding: Some(SOURCE) };
/// Padding comes last, so no real token of the target sees it.
const OVER_TARGET: Mask = Mask { causal: true, padding: None };

/// An encoder and a decoder, whose output layer is tied to its embedding. It takes the batches of
/// [`lip_autodiff::tokens`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transformer {
    /// d. The feed-forward layers have 4d units.
    pub width: usize,
    /// Layers in the encoder, and as many in the decoder.
    pub depth: usize,
    /// Attention heads. They must divide the width.
    pub heads: usize,
    /// The number of tokens, which both languages share.
    pub vocabulary: usize,
}

impl Transformer {
    /// The paper's: 6 + 6 layers with 8 heads.
    pub fn new(width: usize, vocabulary: usize) -> Self {
        Self { width, depth: 6, heads: 8, vocabulary }
    }

    /// The graph, for sentences of up to [`LONGEST`] tokens.
    pub fn graph(self) -> Result<Graph> {
        let mut builder = GraphBuilder::for_tokens(3, LONGEST)?;
        let source = builder.embedding("source_embedding", self.vocabulary, self.width)?;
        let target = builder.embedding("target_embedding", self.vocabulary, self.width)?;
        let memory = self.stack(&mut builder, "encoder", (source, SOURCE), None)?;
        let decoded = self.stack(&mut builder, "decoder", (target, PREVIOUS), Some(memory))?;
        let logits = builder.unembed(target, decoded)?;
        let scores = builder.token_scores(logits, LABELS)?;
        Ok(builder.finish(scores)?)
    }

    /// A freshly initialised float32 network on the CPU: Glorot's start, and embeddings of variance 1/d.
    pub fn build(self, seed: u64) -> Result<Network> {
        let graph = self.graph()?;
        let parameters = crate::init::draw(&graph, seed, |layer| match layer.wiring {
            Wiring::Convolution => Init::Glorot.start(layer),
            Wiring::Scale => Start::IDENTITY,
            Wiring::Table => {
                Start { weight: Draw::Normal((self.width as f32).sqrt().recip()), bias: Draw::Zero }
            }
        })?;
        Ok(Network::new(graph, &parameters)?)
    }

    /// The encoder or, given the encoder's output as `memory`, the decoder.
    fn stack(
        self,
        builder: &mut GraphBuilder,
        name: &str,
        (table, sequence): (Embedding, usize),
        memory: Option<Node>,
    ) -> Result<Node> {
        let attention = |mask| Attention { heads: self.heads, mask, names: NAMES };
        let embedded = builder.embed(table, sequence)?;
        let scaled = builder.multiply(embedded, (self.width as f64).sqrt())?;
        let mut x = builder.add_sinusoids(scaled)?;
        for layer in 0..self.depth {
            let part = |part: &str| format!("{name}.layers.{layer}.{part}");
            let mut norms = 0;
            let mut join = |builder: &mut GraphBuilder, x, branch| {
                norms += 1;
                let sum = builder.add(x, branch)?;
                builder.layer_norm(&part(&format!("norm{norms}")), sum, EPSILON)
            };
            let own = attention(if memory.is_some() { OVER_TARGET } else { OVER_SOURCE });
            let branch = own.build(builder, &part("self_attn"), [x, x])?;
            x = join(builder, x, branch)?;
            if let Some(memory) = memory {
                let branch = attention(OVER_SOURCE).build(builder, &part("multihead_attn"), [x, memory])?;
                x = join(builder, x, branch)?;
            }
            let branch = builder.linear(&part("linear1"), x, self.width.saturating_mul(4))?;
            let branch = builder.relu(branch)?;
            let branch = builder.linear(&part("linear2"), branch, self.width)?;
            x = join(builder, x, branch)?;
        }
        Ok(builder.layer_norm(&format!("{name}.norm"), x, EPSILON)?)
    }
}
