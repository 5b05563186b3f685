//! Transformers' `ViTForImageClassification`.

use std::path::Path;

use candle_nn::Activation;
use candle_transformers::models::vit::Config;
use lip_autodiff::GraphBuilder;

use super::{read_json, renamed, unsupported};
use crate::vit::{Details, HEAD};
use crate::{Graph, Result, Shape, Vit};

const MOST_BLOCKS: usize = 1000;

pub(super) type Layout = (Vit, Details);

pub(super) fn layout(path: &Path) -> Result<Layout> {
    let config: Config = read_json(path)?;
    if config.hidden_act != Activation::Gelu
        || !config.qkv_bias
        || !(1..=MOST_BLOCKS).contains(&config.num_hidden_layers)
    {
        return Err(unsupported(
            path,
            format!(
                "the ViT must have the exact GELU, biases in its attention, and 1 to {MOST_BLOCKS} blocks"
            ),
        ));
    }
    let vit =
        Vit { depth: config.num_hidden_layers, heads: config.num_attention_heads, patch: config.patch_size };
    Ok((
        vit,
        Details {
            width: config.hidden_size,
            hidden: config.intermediate_size,
            epsilon: config.layer_norm_eps,
            is_stacked: false,
        },
    ))
}

pub(super) fn graph((vit, details): &Layout, input: Shape, classes: usize) -> lip_autodiff::Result<Graph> {
    let (mut builder, x) = GraphBuilder::new(input)?;
    let features = vit.features(&mut builder, x, details)?;
    let logits = builder.dense(HEAD, features, classes)?;
    builder.finish(logits)
}

pub(super) fn timm_name(name: &str) -> String {
    let replacements = [
        ("vit.embeddings.", ""),
        ("position_embeddings", "pos_embed"),
        ("patch_embeddings.projection", "patch_embed.proj"),
        ("vit.encoder.layer", "blocks"),
        ("layernorm_before", "norm1"),
        ("layernorm_after", "norm2"),
        ("attention.attention", "attn"),
        ("attention.output.dense", "attn.proj"),
        ("intermediate.dense", "mlp.fc1"),
        ("output.dense", "mlp.fc2"),
        ("vit.layernorm", "norm"),
        ("classifier", HEAD),
    ];
    renamed(name, &replacements)
}
