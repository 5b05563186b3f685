//! Training a stored run on examples, an epoch at a time.

use anyhow::{Context, Result, ensure};
use lip_autodiff::{DType, Device, Examples, Network};
use lip_training::{Checkpoint, Summary, Trainer};

use super::RunSpec;
use crate::data::Data;
use crate::lanes::{Lane, Worker};
use crate::progress::Progress;
use crate::store::{Itinerary, Learner, Lock, Record, Run, Status};

struct Epochs {
    trainer: Trainer,
    examples: Examples,
}

impl Learner for Epochs {
    fn rounds_in(checkpoint: &Checkpoint) -> usize {
        checkpoint.epoch
    }

    fn train_round(&mut self, threads: usize) -> lip_training::Result<Summary> {
        self.trainer.set_threads(threads);
        self.trainer.run_epoch(&self.examples)
    }

    fn network(&self) -> &Network {
        self.trainer.network()
    }

    fn checkpoint(&self) -> lip_training::Result<Checkpoint> {
        self.trainer.checkpoint()
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> lip_training::Result<()> {
        self.trainer.restore(checkpoint)
    }
}

impl Run<RunSpec> {
    /// As [`Run::train`].
    pub fn train_on(
        &self,
        lock: &Lock,
        data: &Data,
        worker: Worker,
        itinerary: Itinerary,
        visit: impl FnMut(usize, &mut Network, &Network) -> Result<()>,
    ) -> Result<Option<usize>> {
        let Some(start) = self.start(data, worker)? else {
            return self.diverge_at_once(lock).map(|()| Some(0));
        };
        let network = start.to_device(worker.lane.device)?;
        let examples = data.set.train.like(network.parameters())?;
        let trainer = Trainer::new(network, self.spec().training)?;
        self.train(lock, Epochs { trainer, examples }, worker, itinerary, visit)
    }

    /// The initial network, or `None` if it was to reuse the weights of a run that diverged.
    fn start(&self, data: &Data, worker: Worker) -> Result<Option<Network>> {
        let mut spec = self.spec().clone();
        let (network, seed, epochs) = (spec.network, spec.training.seed, spec.epochs);
        let Some(narrower) = spec.grown_from.pop() else {
            return Ok(Some(network.build(data.set.train.shape(), data.set.classes, seed)?));
        };
        spec.network.width = narrower;
        let (previous, uncounted) = (self.sibling(spec)?, Worker { round_cost: 0, ..worker });
        let lock = previous.folder.lock()?;
        if previous.train_on(&lock, data, uncounted, Itinerary::to(epochs), |_, _, _| Ok(()))?.is_some() {
            return Ok(None);
        }
        let narrow = previous.network(epochs, data, DType::F32, &Device::Cpu)?;
        Ok(Some(lip_models::widen_mlp(&narrow, network.width, seed)?))
    }

    /// Sees to it that the run has whole weights of its start, and of an epoch that is in its `record`.
    pub fn provide(
        &self,
        record: &Record<RunSpec>,
        epoch: usize,
        data: &Data,
        device: &Device,
    ) -> Result<()> {
        let state = match record.status {
            Status::Unfinished => "is unfinished, and ".into(),
            Status::Diverged(epoch) => format!("diverged in epoch {epoch}, and "),
            Status::Complete => String::new(),
        };
        let reached = record.history.len();
        ensure!(epoch <= reached, "the run {state}has no epoch {epoch}, only 0 to {reached}");
        if self.has_whole_weights(epoch) {
            return Ok(());
        }
        let lock = self.folder.try_lock()?.with_context(|| {
            format!("the run has no weights for epoch {epoch}, and another process is at work on it")
        })?;
        let progress = Progress::new(format!("training to epoch {epoch}"), epoch as u64);
        let worker = Worker { lane: &Lane::alone(device), progress: &progress, round_cost: 1 };
        self.train_on(&lock, data, worker, Itinerary::to(epoch), |_, _, _| Ok(())).map(drop)
    }

    /// From the weights that were kept of this epoch.
    pub fn network(&self, epoch: usize, data: &Data, dtype: DType, device: &Device) -> Result<Network> {
        Ok(self.spec().network.load(self.weights_path(epoch)?, data.set.train.shape(), dtype, device)?)
    }
}
