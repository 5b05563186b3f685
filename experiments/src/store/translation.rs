//! A translation run's folder, and training into it from wherever it last stopped.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lip_autodiff::{DType, Device, Network};
use lip_models::{Transformer, weights};
use lip_training::Checkpoint;
use lip_training::text::{Pairs, TextSettings, TextTrainer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FINAL_WEIGHTS, FORMAT, RESUME, Status, key, lock, read_record, remembered, write};

const RECORD: &str = "translation.json";
const TIME_BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(60);

/// Everything that decides a run. The seed in `training` also draws the initial weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextRunSpec {
    pub network: Transformer,
    pub training: TextSettings,
    pub steps: usize,
    /// Of the training pairs' tokens.
    pub data_hash: String,
}

/// The content of `translation.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Record {
    format: u64,
    version: String,
    device: String,
    status: Status,
    /// As of the last checkpoint.
    steps_taken: usize,
    #[serde(flatten)]
    spec: TextRunSpec,
}

pub struct TextRun {
    folder: PathBuf,
    record: Record,
}

impl TextRun {
    pub fn in_store(out: &Path, spec: TextRunSpec, device: &Device) -> Result<Self> {
        let device = crate::device::name(device).to_owned();
        let name = format!("transformer-{}-{}", spec.network.width, key(&(&spec, &device))?);
        let version = env!("CARGO_PKG_VERSION").into();
        let record =
            Record { format: FORMAT, version, device, status: Status::Unfinished, steps_taken: 0, spec };
        let mut run = Self { folder: out.join("translations").join(name), record };
        run.refresh()?;
        Ok(run)
    }

    pub fn spec(&self) -> &TextRunSpec {
        &self.record.spec
    }

    pub fn steps_left(&self) -> usize {
        let Record { status, spec, steps_taken, .. } = &self.record;
        if *status == Status::Unfinished { spec.steps.saturating_sub(*steps_taken) } else { 0 }
    }

    /// Trains until the run is complete, or has diverged in the epoch that is returned.
    pub fn train(
        &mut self,
        pairs: &Pairs,
        device: &Device,
        mut before_step: impl FnMut(&mut TextTrainer),
    ) -> Result<Option<usize>> {
        if self.record.status == Status::Unfinished {
            let _lock = lock(&self.folder)?;
            // Another process may have gone on while this one waited for the lock.
            self.refresh()?;
            if self.record.status == Status::Unfinished {
                self.record.status = self.go_on(pairs, device, &mut before_step)?;
                self.save_record()?;
                super::remove_if_there(&self.folder.join(RESUME))?;
            }
        }
        Ok(if let Status::Diverged(epoch) = self.record.status { Some(epoch) } else { None })
    }

    fn go_on(
        &mut self,
        pairs: &Pairs,
        device: &Device,
        before_step: &mut dyn FnMut(&mut TextTrainer),
    ) -> Result<Status> {
        let TextRunSpec { network, training, steps, .. } = self.record.spec;
        let start = network.build(training.seed)?;
        let network = Network::new(start.graph().clone(), &start.parameters().to_device(device)?)?;
        let (mut trainer, resume) = (TextTrainer::new(network, pairs, training)?, self.folder.join(RESUME));
        if resume.exists() {
            trainer.restore(&Checkpoint::load(&resume)?)?;
        }
        let mut saved = Instant::now();
        while trainer.steps() < steps {
            before_step(&mut trainer);
            match trainer.step() {
                Err(lip_training::Error::Diverged { epoch }) => return Ok(Status::Diverged(epoch)),
                outcome => outcome?,
            };
            self.record.steps_taken = trainer.steps();
            if saved.elapsed() >= TIME_BETWEEN_CHECKPOINTS {
                trainer.checkpoint()?.save(&resume)?;
                self.save_record()?;
                saved = Instant::now();
            }
        }
        weights::write(self.folder.join(FINAL_WEIGHTS), trainer.network())?;
        Ok(Status::Complete)
    }

    /// The trained network.
    pub fn network(&self, device: &Device) -> Result<Network> {
        let (graph, path) = (self.record.spec.network.graph()?, self.folder.join(FINAL_WEIGHTS));
        let parameters = graph.flatten(&weights::read(&path, DType::F32, device)?);
        Ok(Network::new(graph, &parameters.with_context(|| format!("cannot use {}", path.display()))?)?)
    }

    /// What is stored for `request`, or else what `measure` makes, which is then stored.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        request: &impl Serialize,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        remembered(&self.folder.join("measurements").join(format!("{}.json", key(request)?)), measure)
    }

    fn refresh(&mut self) -> Result<()> {
        let path = self.folder.join(RECORD);
        if path.exists() {
            self.record = read_record(&path)?;
        }
        Ok(())
    }

    fn save_record(&self) -> Result<()> {
        write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&self.record)?)
    }
}
