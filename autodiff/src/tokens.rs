//! Losses on sequences of tokens, for a graph that ends with [`token_scores`](crate::GraphBuilder::token_scores).
//!
//! A batch is an N×C×1×L tensor of token numbers: C sequences for each sample, filled up with [`PADDING`].
//! A token's loss is −(1 − ε)·ln p(label) − ε·mean ln p, for the label smoothing ε. Padding has none.

use crate::{Error, Gradient, Group, Masks, Network, Operation, Pass, Result, Smooth, Tensor, tensors};

/// The number of the token that fills up a short sequence.
pub const PADDING: u32 = 0;

/// In a batch for translation, the sequence of the source sentence.
pub const SOURCE: usize = 0;
/// The sequence that the decoder reads: at each position, the token before the label.
pub const PREVIOUS: usize = 1;
/// The sequence of the labels: the target sentence.
pub const LABELS: usize = 2;
/// The most tokens in a sentence for translation.
pub const LONGEST: usize = 256;

/// Sums over some labelled tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenTotals {
    /// The number of tokens.
    pub tokens: usize,
    /// Those whose label does not have the largest logit.
    pub wrong: usize,
    /// Their losses.
    pub loss: f64,
    /// Their −ln p(label): the losses without smoothing.
    pub surprise: f64,
}

impl std::iter::Sum for TokenTotals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            tokens: a.tokens + b.tokens,
            wrong: a.wrong + b.wrong,
            loss: a.loss + b.loss,
            surprise: a.surprise + b.surprise,
        })
    }
}

impl TokenTotals {
    /// The mean loss of a token.
    pub fn mean_loss(self) -> f64 {
        self.loss / self.tokens as f64
    }

    /// The share of wrong tokens.
    pub fn error(self) -> f64 {
        self.wrong as f64 / self.tokens as f64
    }

    /// e to the mean surprise.
    pub fn perplexity(self) -> f64 {
        (self.surprise / self.tokens as f64).exp()
    }
}

/// The norm of a gradient in one sample's sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenGradientNorms {
    /// In the tokens' one-hot vectors.
    pub one_hot: f64,
    /// In the tokens' rows of the embedding.
    pub embedded: f64,
}

/// A network's loss on one batch.
#[derive(Debug)]
pub struct TokenLoss<'a> {
    network: &'a Network,
    /// A checked copy on the network's device, which nobody else can change.
    batch: Tensor,
    smoothing: f64,
    /// By sample and position.
    labels: Vec<Vec<u32>>,
}

impl<'a> TokenLoss<'a> {
    /// The loss with this label smoothing.
    pub fn new(network: &'a Network, batch: &Tensor, smoothing: f64) -> Result<Self> {
        let graph = network.graph();
        let Some(Operation::Smooth(Smooth::TokenScores { labels })) =
            graph.terms().last().map(|term| term.operation)
        else {
            return Err(Error::NotOnTokens("does not end with token scores"));
        };
        if !(0.0..=1.0).contains(&smoothing) {
            return Err(Error::Smoothing(smoothing));
        }
        let shape = graph.check_shape(batch)?;
        let values = tensors::to_host(batch)?;
        graph.check_tokens(&values, shape)?;
        let batch = network.vector_of(&values)?.reshape(batch.shape())?;
        let rows = values.chunks(shape.width).skip(labels).step_by(shape.channels);
        let labels = rows.map(|row| row.iter().map(|&label| label as u32).collect()).collect();
        Ok(Self { network, batch, smoothing, labels })
    }

    /// Each sample's totals.
    pub fn totals(&self) -> Result<Vec<TokenTotals>> {
        Ok(self.network.run_on_checked::<_, Error>(self.pass(), |group| Ok(self.group_totals(group)))?.values)
    }

    /// The likeliest token at each position of each sample.
    pub fn predictions(&self) -> Result<Vec<Vec<u32>>> {
        let likeliest = |_, scores: &[f64]| [channels(scores)[3].iter().map(|&token| token as u32).collect()];
        Ok(self
            .network
            .run_on_checked::<_, Error>(self.pass(), |group| Ok(group.map_rows(likeliest)))?
            .values)
    }

    /// The mean loss over all labelled tokens, and its gradient.
    pub fn gradient(&self) -> Result<Gradient> {
        let count = self.token_count()?;
        let found = self.network.run_on_checked::<_, Error>(self.pass(), |group| {
            group.accumulate_pullback(&self.cotangents(group, |_| count))?;
            Ok(self.group_totals(group))
        })?;
        let totals: TokenTotals = found.values.into_iter().sum();
        Ok(Gradient {
            loss: totals.mean_loss(),
            error: Some(totals.error()),
            vector: self.network.or_zeros(found.sum)?,
        })
    }

    /// H·direction, where H is the Hessian of that mean loss in the parameters.
    pub fn hessian_product(&self, direction: &Tensor) -> Result<Tensor> {
        let count = self.token_count()?;
        let found = self.network.run_on_checked::<(), Error>(self.pass().along(direction), |group| {
            // The loss is linear in the token scores.
            group.accumulate_second_order(&self.cotangents(group, |_| count), &|scores, _| {
                vec![0.0; scores.len()]
            })?;
            Ok(Vec::new())
        })?;
        self.network.or_zeros(found.sum)
    }

    /// For each sample, the gradient of its own mean loss in one of its sequences. Other samples affect only its rounding.
    pub fn input_gradient_norms(&self, sequence: usize) -> Result<Vec<TokenGradientNorms>> {
        let found = self.network.run_on_checked::<_, Error>(Pass::over(&self.batch), |group| {
            let cotangents = self.cotangents(group, |sample| labelled(&self.labels[sample]).max(1));
            let squares = group.token_gradient_norms(&cotangents, sequence)?.into_iter();
            Ok(squares.map(|[a, b]| TokenGradientNorms { one_hot: a.sqrt(), embedded: b.sqrt() }).collect())
        })?;
        Ok(found.values)
    }

    fn pass(&self) -> Pass<'_> {
        Pass::over(&self.batch).masks(Masks::Fast)
    }

    fn token_count(&self) -> Result<usize> {
        Some(self.labels.iter().map(|labels| labelled(labels)).sum())
            .filter(|&count| count > 0)
            .ok_or(Error::NoSamples)
    }

    /// The loss's coefficients of the four token scores.
    fn coefficients(&self) -> [f64; Smooth::TOKEN_SCORES] {
        [1.0, self.smoothing - 1.0, -self.smoothing, 0.0]
    }

    /// Those of the summed loss, with each sample's divided by its `count`.
    fn cotangents(&self, group: &dyn Group, count: impl Fn(usize) -> usize) -> Vec<f64> {
        group.map_rows(|sample, _| {
            let (labels, count) = (&self.labels[sample], count(sample) as f64);
            let weigh =
                move |c: f64| labels.iter().map(move |&label| if label == PADDING { 0.0 } else { c / count });
            self.coefficients().into_iter().flat_map(weigh)
        })
    }

    fn group_totals(&self, group: &dyn Group) -> Vec<TokenTotals> {
        group.map_rows(|sample, scores| {
            let scores = channels(scores);
            let labels = self.labels[sample].iter().enumerate().filter(|&(_, &label)| label != PADDING);
            let totals = labels.map(|(at, &label)| TokenTotals {
                tokens: 1,
                wrong: (scores[3][at] != f64::from(label)).into(),
                loss: self.coefficients().iter().zip(scores).map(|(c, scores)| c * scores[at]).sum(),
                surprise: scores[0][at] - scores[1][at],
            });
            [totals.sum()]
        })
    }
}

fn labelled(labels: &[u32]) -> usize {
    labels.iter().filter(|&&label| label != PADDING).count()
}

fn channels(scores: &[f64]) -> [&[f64]; Smooth::TOKEN_SCORES] {
    let length = scores.len() / Smooth::TOKEN_SCORES;
    std::array::from_fn(|channel| &scores[channel * length..][..length])
}
