//! A translation run in the store, where a round is one step.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use lip_autodiff::{Device, Network};
use lip_models::Transformer;
use lip_training::text::{TextSettings, TextTrainer};
use lip_training::{Checkpoint, Summary};
use serde::{Deserialize, Serialize};

use super::{Outcome, Prepared, Setting};
use crate::jobs::{Dispatcher, Job, Size, seconds_each};
use crate::lanes::Worker;
use crate::row::Row;
use crate::store::{self, Folder, Itinerary, Learner, Lock, Run, Spec, Standing};

/// The seed in `training` also draws the initial weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextRunSpec {
    network: Transformer,
    corpus: String,
    /// Of the training pairs' tokens.
    sha256: String,
    training: TextSettings,
    steps: usize,
}

impl Spec for TextRunSpec {
    const SHELF: &'static str = "translations";
    const ROUND: &'static str = "step";

    fn stem(&self) -> String {
        format!("transformer-{}", self.network.width)
    }

    fn identity(&self) -> impl Serialize {
        (self.network, &self.sha256, self.training)
    }

    fn rounds(&self) -> usize {
        self.steps
    }

    fn set_rounds(&mut self, rounds: usize) {
        self.steps = rounds;
    }
}

impl fmt::Display for TextRunSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { network, corpus, .. }, TextSettings { rate, seed, .. }) = (self, self.training);
        write!(f, "transformer:{} on {corpus}, rate {rate}, seed {seed}", network.width)
    }
}

impl Learner for TextTrainer {
    fn rounds_in(checkpoint: &Checkpoint) -> usize {
        checkpoint.steps
    }

    fn train_round(&mut self, threads: usize) -> lip_training::Result<Summary> {
        self.set_threads(threads);
        self.step()
    }

    fn network(&self) -> &Network {
        TextTrainer::network(self)
    }

    fn checkpoint(&self) -> lip_training::Result<Checkpoint> {
        TextTrainer::checkpoint(self)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> lip_training::Result<()> {
        TextTrainer::restore(self, checkpoint)
    }
}

struct TextJob<'a> {
    run: Run<TextRunSpec>,
    data: &'a Prepared,
    samples: Option<usize>,
    /// The file of its outcome.
    path: PathBuf,
    size: Size,
}

/// For each setting and its corpus, each run's outcome, by width and then by seed.
pub fn sweep(
    settings: &[Setting],
    corpora: &[Prepared],
    dispatcher: &mut Dispatcher,
    samples: Option<usize>,
) -> Result<Vec<Vec<Outcome>>> {
    let mut jobs = Vec::new();
    for (setting, data) in settings.iter().zip(corpora) {
        let &Setting { depth, heads, steps, .. } = setting;
        let request = store::key(&(data.test.fingerprint(), samples, data.shown().collect::<Vec<_>>()))?;
        let (corpus, sha256) = (setting.text.name(), data.train.fingerprint());
        for &width in &setting.widths {
            let network = Transformer { width, depth, heads, vocabulary: data.vocabulary.size() };
            let graph = network.graph()?;
            // A step's time, roughly: its parameters, and an allowance for its layers.
            let round_cost = (graph.parameter_count() + 1500 * width * depth) as u64 / 100;
            let size = Size {
                family: "transformer",
                round_cost,
                bytes: Size::bytes(&graph, setting.training.optimiser, 2, steps, 1),
            };
            for &seed in &setting.seeds {
                let training = TextSettings { seed, ..setting.training };
                let spec =
                    TextRunSpec { network, corpus: corpus.clone(), sha256: sha256.clone(), training, steps };
                let run = Run::in_store(&dispatcher.out, spec, dispatcher.device.kind())?;
                let path = run.folder.measurements().join(format!("{steps}-{request}.json"));
                jobs.push(TextJob { run, data, samples, path, size });
            }
        }
    }
    dispatcher.run(&jobs)?;
    let mut outcomes = jobs.iter().filter(|_| dispatcher.has_results()).map(TextJob::outcome);
    Ok(settings
        .iter()
        .map(|setting| outcomes.by_ref().take(setting.widths.len() * setting.seeds.len()).collect())
        .collect())
}

impl TextJob<'_> {
    fn blank(&self) -> Row {
        Row::blank(self.run.spec().network.width, self.run.spec().training.seed)
    }

    fn read(&self) -> Result<Option<Outcome>> {
        store::read_json(&self.path)
    }

    fn outcome(&self) -> Outcome {
        match (self.run.standing(), self.read()) {
            (Standing::Diverged(_), _) => Outcome::diverged(&self.blank()),
            (Standing::Trained, Ok(Some(outcome))) => outcome,
            _ => Outcome { rows: vec![self.blank().failed()], translations: Vec::new() },
        }
    }

    fn trainer(&self, device: &Device, training: TextSettings) -> Result<TextTrainer> {
        let network = self.run.spec().network.build(training.seed)?.to_device(device)?;
        Ok(TextTrainer::new(network, &self.data.train, training)?)
    }
}

impl Job for TextJob<'_> {
    fn folder(&self) -> &Folder {
        &self.run.folder
    }

    fn describe(&self) -> String {
        self.run.spec().to_string()
    }

    fn size(&self) -> Size {
        self.size
    }

    fn cost_left(&self) -> Option<u64> {
        let steps = self.run.spec().steps;
        match self.run.standing() {
            Standing::Diverged(_) => None,
            Standing::Trained if matches!(self.read(), Ok(Some(_))) && self.run.has_whole_weights(steps) => {
                None
            }
            Standing::Trained => Some(0),
            Standing::Reached(step) => Some(self.size.round_cost.saturating_mul((steps - step) as u64)),
        }
    }

    fn work(&self, lock: &Lock, worker: Worker) -> Result<()> {
        let TextRunSpec { training, steps, .. } = *self.run.spec();
        let itinerary = Itinerary { visited: [steps].into(), ..Itinerary::to(steps) };
        let measure = |_, network: &mut Network, _: &Network| {
            if store::unless_damaged(self.read())?.is_some() {
                return Ok(());
            }
            network.set_threads(worker.lane.threads());
            let outcome = self.data.measure(network, training.smoothing, self.samples, &self.blank())?;
            store::write_json(&self.path, &outcome)
        };
        self.run
            .train(lock, self.trainer(worker.lane.device, training)?, worker, itinerary, measure)
            .map(drop)
    }

    fn time_round(&self, device: &Device) -> Result<f64> {
        let mut trainer =
            self.trainer(device, TextSettings { rate: f64::MIN_POSITIVE, ..self.run.spec().training })?;
        trainer.set_threads(1);
        seconds_each(|| Ok(trainer.step().map(drop)?))
    }
}
