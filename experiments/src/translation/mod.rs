//! Sweeps of the translation Transformer.

mod setting;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use lip_autodiff::Network;
use lip_autodiff::tokens::{SOURCE, TokenTotals};
use lip_models::Transformer;
use lip_training::text::{Corpus, Pairs, TextSettings, Vocabulary};
use serde::{Deserialize, Serialize};
pub use setting::{Setting, Text, TextOverrides};

use crate::data::draw;
use crate::lanes::Lanes;
use crate::progress::Progress;
use crate::results::Row;
use crate::store::{TextRun, TextRunSpec};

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub rows: Vec<Row>,
    /// Of the sentences at [`Prepared::shown`]. A run that diverged has none.
    pub translations: Vec<String>,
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

    /// Each run's outcome, by width and then by seed. Only what the store lacks is computed.
    pub fn sweep(
        &self,
        setting: &Setting,
        out: &Path,
        lanes: &Lanes,
        samples: Option<usize>,
    ) -> Result<Vec<Outcome>> {
        let (data_hash, mut jobs) = (self.train.fingerprint(), Vec::new());
        for (&width, &seed) in
            setting.widths.iter().flat_map(|width| setting.seeds.iter().map(move |seed| (width, seed)))
        {
            let network = Transformer {
                width,
                depth: setting.depth,
                heads: setting.heads,
                vocabulary: self.vocabulary.size(),
            };
            // A step's time, roughly: its parameters, and an allowance for its layers.
            let cost = (network.graph()?.parameter_count() + 1500 * width * setting.depth) as u64 / 100;
            let training = TextSettings { seed, ..setting.training };
            let spec = TextRunSpec { network, training, steps: setting.steps, data_hash: data_hash.clone() };
            jobs.push((jobs.len(), cost, TextRun::in_store(out, spec, lanes.first())?));
        }
        let work = jobs.iter().map(|(_, cost, run)| cost * run.steps_left() as u64).sum();
        let progress = Progress::new(format!("training {} runs", jobs.len()), work);
        let (outcomes, test_hash) =
            (Mutex::new(vec![Outcome::default(); jobs.len()]), self.test.fingerprint());
        lanes.run(
            jobs,
            |job| job.1,
            |(place, cost, mut run), lane| {
                let TextRunSpec { network: Transformer { width, .. }, training, .. } = *run.spec();
                let trained = run.train(&self.train, lane.device, |trainer| {
                    trainer.set_threads(lane.threads());
                    progress.advance(cost);
                });
                let blank = Row::blank(width, training.seed);
                let outcome = trained.and_then(|diverged| match diverged {
                    Some(epoch) => {
                        Ok(Outcome { rows: vec![blank.diverged(epoch)], translations: Vec::new() })
                    }
                    None => run.remembered(&(&test_hash, samples, self.shown().collect::<Vec<_>>()), || {
                        let mut network = run.network(lane.device)?;
                        network.set_threads(lane.threads());
                        self.measure(&network, training.smoothing, samples, &blank)
                    }),
                });
                let outcome =
                    outcome.with_context(|| format!("transformer:{width}, seed {}", training.seed))?;
                outcomes.lock().unwrap_or_else(PoisonError::into_inner)[place] = outcome;
                Ok(())
            },
        )?;
        Ok(outcomes.into_inner().unwrap_or_else(PoisonError::into_inner))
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
                return Ok(Outcome {
                    rows: vec![Row { epoch: None, ..blank.diverged(0) }],
                    translations: Vec::new(),
                });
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
