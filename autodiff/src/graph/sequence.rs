//! Building layers on sequences: embeddings, positions and attention. An image's tokens are its pixels, row by row.

use super::builder::{place, refusal};
use super::{GraphBuilder, Ids, Mask, Node, Operation, Smooth, Table, Wiring};
use crate::{Error, Geometry, Result, Shape, Window};

/// Token numbers travel as float32, which counts exactly up to here.
const MAX_VOCABULARY: usize = 1 << 24;

/// A table with a vector for each token, in a graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Embedding {
    builder: usize,
    layer: usize,
}

impl GraphBuilder {
    /// Starts a graph on `sequences` rows of token numbers, such as a source, a target and its labels.
    ///
    /// Its inputs are N×`sequences`×1×L, for any L up to `longest`. See [`tokens`](crate::tokens).
    pub fn for_tokens(sequences: usize, longest: usize) -> Result<Self> {
        let (mut builder, _) = Self::new(Shape::new(sequences, 1, longest))?;
        builder.graph.takes_tokens = true;
        Ok(builder)
    }

    /// Adds a table of `vocabulary` vectors, with the parameter `name.weight`.
    pub fn embedding(&mut self, name: &str, vocabulary: usize, width: usize) -> Result<Embedding> {
        if !self.graph.takes_tokens || vocabulary > MAX_VOCABULARY || width == 0 {
            return Err(refusal(
                name,
                format!("it needs a width, a graph on tokens, and at most {MAX_VOCABULARY} of them"),
            ));
        }
        let vectors = Shape { channels: width, ..self.graph.input_shape() };
        let geometry = place(name, vectors, Window::tiling(1), vocabulary)?;
        let layer = self.add_layer(name, Wiring::Table, geometry, vec![vocabulary, width], false)?;
        Ok(Embedding { builder: self.id, layer })
    }

    /// The vector of each token in one of the input's sequences. A table may serve several.
    pub fn embed(&mut self, embedding: Embedding, sequence: usize) -> Result<Node> {
        let vectors = self.table(embedding)?.input;
        self.check_sequence(sequence)?;
        self.look_up(Table::Layer(embedding.layer), Ids::Channel(sequence), vectors)
    }

    /// At each token, the inner product of `x` with every vector of the table: a tied output layer.
    pub fn unembed(&mut self, embedding: Embedding, x: Node) -> Result<Node> {
        let (Geometry { input, output, .. }, operation) =
            (self.table(embedding)?, Operation::Affine(embedding.layer));
        if self.shape(x)? != input || self.graph.terms().any(|term| term.operation == operation) {
            return Err(refusal(
                "a tied output layer",
                format!("a table has one at most, on {input} inputs"),
            ));
        }
        self.apply(x, operation, output)
    }

    /// Scores each token's logits against the labels in one of the input's sequences. A graph that
    /// [`tokens`](crate::tokens) trains ends with this.
    pub fn token_scores(&mut self, logits: Node, labels: usize) -> Result<Node> {
        self.check_sequence(labels)?;
        let output = Shape { channels: Smooth::TOKEN_SCORES, ..self.shape(logits)? };
        self.apply(logits, Operation::Smooth(Smooth::TokenScores { labels }), output)
    }

    /// `factor`·x.
    pub fn multiply(&mut self, x: Node, factor: f64) -> Result<Node> {
        self.apply(x, Operation::Shift { by: 0, factor }, self.shape(x)?)
    }

    /// Puts a trained token before the others. Its parameter is `name`, of shape 1×1×C.
    pub fn prepend_token(&mut self, name: &str, x: Node) -> Result<Node> {
        let input = self.shape(x)?;
        let shape = Shape::new(input.channels, 1, input.pixels() + 1);
        let shifted = self.apply(x, Operation::Shift { by: 1, factor: 1.0 }, shape)?;
        self.add_rows(name, shifted, 1)
    }

    /// The first token alone.
    pub fn first_token(&mut self, x: Node) -> Result<Node> {
        self.apply(x, Operation::Shift { by: 0, factor: 1.0 }, Shape::new(self.shape(x)?.channels, 1, 1))
    }

    /// Adds a trained vector at each position. Their parameter is `name`, of shape 1×tokens×C.
    pub fn add_positions(&mut self, name: &str, x: Node) -> Result<Node> {
        self.add_rows(name, x, self.shape(x)?.pixels())
    }

    /// Adds sin(p·ωᵢ) to channel 2i and cos(p·ωᵢ) to channel 2i + 1 at position p, with ωᵢ = 10000^(−2i/C).
    pub fn add_sinusoids(&mut self, x: Node) -> Result<Node> {
        let shape = self.shape(x)?;
        let wave = |at: usize| {
            let (position, channel) = (at / shape.channels, at % shape.channels);
            let angle = position as f64 * 1e-4f64.powf((channel / 2 * 2) as f64 / shape.channels as f64);
            if channel % 2 == 0 { angle.sin() } else { angle.cos() }
        };
        let geometry = Geometry::pointwise(shape, shape.pixels());
        let table =
            self.add_constant("sinusoids", Wiring::Table, geometry, (0..shape.size()).map(wave).collect());
        let waves = self.look_up(Table::Constant(table), Ids::Positions, shape)?;
        self.add(x, waves)
    }

    /// softmax(QKᵀ/√e)·V in each of `heads` parts of e channels, from queries, keys and values.
    ///
    /// The keys and values may come from another sequence than the queries.
    pub fn attention(
        &mut self,
        [queries, keys, values]: [Node; 3],
        heads: usize,
        mask: Mask,
    ) -> Result<Node> {
        let (asking, answering) = (self.shape(queries)?, self.shape(keys)?);
        if answering != self.shape(values)? || asking.channels != answering.channels {
            let shapes = format!("{asking}, {answering} and {}", self.shape(values)?);
            return Err(refusal("attention", format!("its queries, keys and values have shapes {shapes}")));
        }
        if !asking.channels.is_multiple_of(heads) {
            return Err(refusal(
                "attention",
                format!("{} channels do not make {heads} equal heads", asking.channels),
            ));
        }
        mask.padding.map_or(Ok(()), |sequence| self.check_sequence(sequence))?;
        let pairs = Shape { channels: heads.saturating_mul(answering.pixels()), ..asking };
        let scores = self.apply(queries, Operation::Scores { keys: keys.index, heads }, pairs)?;
        let scale = ((asking.channels / heads) as f64).sqrt().recip();
        let weights = self.smooth(scores, Smooth::Softmax { heads, scale, mask })?;
        self.apply(weights, Operation::Mix { values: values.index, heads }, asking)
    }

    /// Adds trained vectors to the first `rows` tokens.
    fn add_rows(&mut self, name: &str, x: Node, rows: usize) -> Result<Node> {
        let shape = self.shape(x)?;
        let layer = self.add_layer(
            name,
            Wiring::Table,
            Geometry::pointwise(shape, rows),
            vec![1, rows, shape.channels],
            false,
        )?;
        self.store_as(name, [name, ""])?;
        let vectors = self.look_up(Table::Layer(layer), Ids::Positions, shape)?;
        self.add(x, vectors)
    }

    fn look_up(&mut self, table: Table, ids: Ids, output: Shape) -> Result<Node> {
        self.apply(Node { builder: self.id, index: 0 }, Operation::Lookup { table, ids }, output)
    }

    fn table(&self, embedding: Embedding) -> Result<Geometry> {
        if embedding.builder != self.id {
            return Err(Error::ForeignNode);
        }
        Ok(self.graph.layers[embedding.layer].geometry)
    }

    fn check_sequence(&self, sequence: usize) -> Result<()> {
        if self.graph.takes_tokens && sequence < self.graph.input_shape().channels {
            return Ok(());
        }
        Err(refusal("a layer on tokens", format!("the input has no sequence {sequence}")))
    }
}
