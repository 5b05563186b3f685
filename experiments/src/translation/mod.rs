//! Sweeps of the translation Transformer.

mod job;
mod setting;

use std::path::Path;

use anyhow::Result;
pub use job::{TextRunSpec, sweep};
use lip_autodiff::Network;
use lip_autodiff::tokens::{SOURCE, TokenTotals};
use lip_training::text::{Corpus, Pairs, Vocabulary};
use serde::{Deserialize, Serialize};
pub use setting::{Setting, Text, TextOverrides};

use crate::data::draw;
use crate::row::{DIVERGED, Row};

/// Test sentences that each network translates.
const SHOWN: usize = 4;

/// A corpus with its tokens.
pub struct Prepared {
    pub corpus: Corpus,
    pub vocabulary: Vocabulary,
    pub train: Pairs,
    pub test: Pairs,
}

/// What is kept of one run.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub rows: Vec<Row>,
    /// Of the sentences at [`Prepared::shown`]. A run that diverged has none.
    pub translations: Vec<String>,
}

impl Outcome {
    fn diverged(blank: &Row) -> Self {
        Self { rows: vec![blank.with(DIVERGED, 1.0)], translations: Vec::new() }
    }
}

impl Prepared {
    pub fn new(setting: &Setting, data_dir: &Path) -> Result<Self> {
        let corpus = setting.corpus(data_dir)?;
        let vocabulary = Vocabulary::learn(&corpus.train, setting.merges)?;
        let (train, test) = (vocabulary.encode_pairs(&corpus.train)?, vocabulary.encode_pairs(&corpus.test)?);
        Ok(Self { corpus, vocabulary, train, test })
    }

    /// A few test pairs, drawn at random.
    pub fn shown(&self) -> impl Iterator<Item = &[String; 2]> {
        let pairs = draw(self.corpus.test.len(), SHOWN, 0).into_iter().map(|pair| &self.corpus.test[pair]);
        pairs.filter(|[source, _]| {
            self.vocabulary.encode(source).is_ok_and(|tokens| tokens.len() <= lip_autodiff::tokens::LONGEST)
        })
    }

    fn measure(
        &self,
        network: &Network,
        smoothing: f64,
        samples: Option<usize>,
        blank: &Row,
    ) -> Result<Outcome> {
        let mut rows = Vec::new();
        for (split, pairs) in [("train", &self.train), ("test", &self.test)] {
            let totals: TokenTotals =
                pairs.measure(network, smoothing, |loss| loss.totals())?.into_iter().sum();
            let scores = [
                ("error", totals.error()),
                ("loss", totals.mean_loss()),
                ("perplexity", totals.perplexity()),
            ];
            if !scores.iter().all(|(_, value)| value.is_finite()) {
                return Ok(Outcome::diverged(blank));
            }
            rows.extend(scores.map(|(name, value)| blank.with(&format!("{split}_{name}"), value)));
        }
        let population = self.train.count();
        let subset = self.train.select(&draw(population, samples.unwrap_or(population), 0))?;
        let norms = subset.measure(network, smoothing, |loss| loss.input_gradient_norms(SOURCE))?;
        let columns = norms.iter().map(|norms| (norms.one_hot, norms.embedded)).unzip();
        for (name, values) in
            ["loss_jacobian", "loss_jacobian_embedded"].into_iter().zip(<[_; 2]>::from(columns))
        {
            let found =
                lip_curvature::PerSample::new("the input gradient", values)?.root_mean_square_in(population);
            let std_error = (subset.count() < population).then_some(found.std_error);
            rows.push(Row { std_error, ..blank.with(name, found.value) });
        }
        let translations = self.shown().map(|[source, _]| self.vocabulary.translate(network, source));
        Ok(Outcome { rows, translations: translations.collect::<Result<_, _>>()? })
    }
}
