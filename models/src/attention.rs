//! Multi-head attention with its four projections, as the Transformers share it.

use lip_autodiff::{GraphBuilder, Mask, Node, Result};

/// How an attention block's parameters are named in weight files, after the block's own name.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    /// The weight and the bias in which the projections of queries, keys and values are stacked.
    /// Without them, each is stored as its own layer: `query`, `key` and `value`.
    pub stacked: Option<[&'static str; 2]>,
    pub output: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub heads: usize,
    pub mask: Mask,
    pub names: Names,
}

impl Attention {
    /// The tokens of `asking` attend to those of `answering`.
    pub fn build(
        self,
        builder: &mut GraphBuilder,
        name: &str,
        [asking, answering]: [Node; 2],
    ) -> Result<Node> {
        let width = builder.shape(asking)?.channels;
        let mut project = |part: &str, x| {
            let layer = format!("{name}.{part}");
            let projected = builder.linear(&layer, x, width)?;
            if let Some([weight, bias]) = self.names.stacked {
                builder.store_as(&layer, [&format!("{name}.{weight}"), &format!("{name}.{bias}")])?;
            }
            Ok::<_, lip_autodiff::Error>(projected)
        };
        let sides = [project("query", asking)?, project("key", answering)?, project("value", answering)?];
        let mixed = builder.attention(sides, self.heads, self.mask)?;
        builder.linear(&format!("{name}.{}", self.names.output), mixed, width)
    }
}
