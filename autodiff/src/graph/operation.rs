//! The kinds of layer.

use crate::{Geometry, Shape, Window};

/// What a [`Term`](crate::Term) does to its input. In a sequence, each token is a pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// A convolution or a dense layer, by its index in [`Graph::layers`](crate::Graph::layers).
    Affine(usize),
    /// γ·x + β in each channel: the trained part of a normalisation.
    Scale {
        /// The index of γ and β among the layers.
        layer: usize,
        /// The index among the [constants](crate::Graph::constants) of such a map that comes first.
        frozen: Option<usize>,
    },
    /// A table's row for each token. Its input is the network's.
    Lookup {
        /// The rows.
        table: Table,
        /// Which row each token takes.
        ids: Ids,
    },
    /// Average pooling. With a 1×1 window it is the identity of a residual connection.
    Average(Geometry),
    /// Max pooling.
    Max(Geometry),
    /// Pixel p goes to pixel p + `by`, if there is one, and the other pixels are zero.
    Shift {
        /// How far pixels move.
        by: isize,
        /// What they are multiplied by.
        factor: f64,
    },
    /// At each query, its inner product with each key in each head, as `[head][key]` channels.
    Scores {
        /// The stage of the keys.
        keys: usize,
        /// The number of equal parts of the channels.
        heads: usize,
    },
    /// At each query, the sum of the values under its `[head][key]` weights.
    Mix {
        /// The stage of the values.
        values: usize,
        /// The number of equal parts of the channels.
        heads: usize,
    },
    /// A function with a second derivative.
    Smooth(Smooth),
}

/// Where a lookup finds its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// An index in [`Graph::layers`](crate::Graph::layers).
    Layer(usize),
    /// An index in [`Graph::constants`](crate::Graph::constants).
    Constant(usize),
}

/// Which row of a table each token takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    /// The row whose number is in this channel of the network's input.
    Channel(usize),
    /// The row of its position. Past the last row it takes zeros.
    Positions,
}

/// A function of each pixel's channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Smooth {
    /// x·Φ(x), with the exact normal distribution Φ.
    Gelu,
    /// tanh x.
    Tanh,
    /// x / (1 + e⁻ˣ).
    Silu,
    /// (x − mean) / √(variance + ε) over the channels.
    Normalise {
        /// ε.
        epsilon: f64,
    },
    /// The softmax of `scale`·x over each head's keys. A query that may see no key gets zeros.
    Softmax {
        /// The number of equal parts of the channels.
        heads: usize,
        /// The factor of the scores.
        scale: f64,
        /// The keys that are left out.
        mask: Mask,
    },
    /// Four channels from a token's logits x: ln Σeˣ, x at the label, the mean of x, and the place of the largest.
    TokenScores {
        /// The channel of the network's input that holds the labels.
        labels: usize,
    },
}

/// The keys that a query does not see. The default hides none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask {
    /// Hides the keys after the query's own position.
    pub causal: bool,
    /// Hides the keys at which this channel of the network's input is [padding](crate::tokens::PADDING).
    pub padding: Option<usize>,
}

impl Operation {
    /// The index of its weights among the layers, if it has any.
    pub fn layer(self) -> Option<usize> {
        match self {
            Self::Affine(layer)
            | Self::Scale { layer, .. }
            | Self::Lookup { table: Table::Layer(layer), .. } => Some(layer),
            _ => None,
        }
    }

    /// The stage that its input is multiplied with, if there is one.
    pub(crate) fn partner(mut self) -> Option<usize> {
        self.partner_mut().copied()
    }

    pub(super) fn partner_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Scores { keys: partner, .. } | Self::Mix { values: partner, .. } => Some(partner),
            _ => None,
        }
    }

    pub(crate) fn identity(shape: Shape) -> Self {
        Self::Average(Geometry::pointwise(shape, shape.channels))
    }
}

impl Geometry {
    /// A 1×1 window.
    pub(crate) fn pointwise(input: Shape, channels: usize) -> Self {
        Self { input, output: Shape { channels, ..input }, window: Window::tiling(1) }
    }
}

impl Smooth {
    /// The channels of [`Smooth::TokenScores`].
    pub(crate) const TOKEN_SCORES: usize = 4;
}
