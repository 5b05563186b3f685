//! The Vision Transformer: pre-norm blocks with the exact GELU on patches and a class token, in timm's names.

use lip_autodiff::{Affine, Conv, GraphBuilder, Mask, Node, Result, Wiring};

use crate::Init;
use crate::attention::{Attention, Names};
use crate::init::{Draw, Start};

pub(crate) const HEAD: &str = "head";

/// The shape of a ViT, apart from its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vit {
    /// The number of blocks.
    pub depth: usize,
    /// Attention heads. They must divide the width.
    pub heads: usize,
    /// The side of a patch, in pixels.
    pub patch: usize,
}

/// What differs between the study's ViTs and pretrained ones.
pub(crate) struct Details {
    pub width: usize,
    /// The width of each block's MLP.
    pub hidden: usize,
    pub epsilon: f64,
    /// Whether weight files stack each block's queries, keys and values as `attn.qkv`.
    pub is_stacked: bool,
}

impl Vit {
    /// The study's.
    pub const DEFAULT: Self = Self { depth: 4, heads: 6, patch: 4 };

    pub(crate) fn details(width: usize) -> Details {
        Details { width, hidden: width.saturating_mul(4), epsilon: 1e-5, is_stacked: true }
    }

    /// The class token after the last norm.
    pub(crate) fn features(self, builder: &mut GraphBuilder, x: Node, details: &Details) -> Result<Node> {
        let Details { width, hidden, epsilon, is_stacked } = *details;
        let names = Names { stacked: is_stacked.then_some(["qkv.weight", "qkv.bias"]), output: "proj" };
        let attention = Attention { heads: self.heads, mask: Mask::default(), names };
        let input = builder.shape(x)?;
        if !(input.height.is_multiple_of(self.patch) && input.width.is_multiple_of(self.patch)) {
            let reason = format!("patches of {} pixels do not tile its {input} input", self.patch);
            return Err(lip_autodiff::Error::Layer { layer: "the ViT".into(), reason });
        }
        let patches = builder.conv("patch_embed.proj", x, Conv::new(width, self.patch).stride(self.patch))?;
        let tokens = builder.prepend_token("cls_token", patches)?;
        let mut x = builder.add_positions("pos_embed", tokens)?;
        for block in 0..self.depth {
            let name = |part: &str| format!("blocks.{block}.{part}");
            let answering = builder.layer_norm(&name("norm1"), x, epsilon)?;
            let mut asking = answering;
            // Only the class token reaches the head, so in the last block the others give just keys and values.
            if block + 1 == self.depth {
                (x, asking) = (builder.first_token(x)?, builder.first_token(answering)?);
            }
            let branch = attention.build(builder, &name("attn"), [asking, answering])?;
            x = builder.add(x, branch)?;
            let branch = builder.layer_norm(&name("norm2"), x, epsilon)?;
            let branch = builder.linear(&name("mlp.fc1"), branch, hidden)?;
            let branch = builder.gelu(branch)?;
            let branch = builder.linear(&name("mlp.fc2"), branch, width)?;
            x = builder.add(x, branch)?;
        }
        builder.layer_norm("norm", x, epsilon)
    }
}

pub(crate) fn start(layer: &Affine) -> Start {
    match layer.wiring {
        Wiring::Convolution => Init::Uniform.start(layer),
        Wiring::Scale => Start::IDENTITY,
        Wiring::Table => Start { weight: Draw::Normal(0.02), bias: Draw::Zero },
    }
}
