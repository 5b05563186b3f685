//! Training a stored run on examples, an epoch at a time.

use anyhow::{Context, Result, ensure};
use lip_autodiff::{DType, Device, Examples, Network};
use lip_training::{Checkpoint, Summary, Trainer};

use super::RunSpec;
use crate::data::Data;
use crate::lanes::Lane;
use crate::progress::Progress;
use crate::store::{Itinerary, Learner, Lock, Run, Status};

struct Epochs<'a> {
    trainer: Trainer,
    examples: Examples,
    lane: &'a Lane<'a>,
    after_epoch: &'a dyn Fn(),
}

impl Learner for Epochs<'_> {
    fn rounds_in(checkpoint: &Checkpoint) -> usize {
        checkpoint.epoch
    }

    fn train_round(&mut self) -> lip_training::Result<Summary> {
        self.trainer.set_threads(self.lane.threads());
        self.trainer.run_epoch(&self.examples).inspect(|_| (self.after_epoch)())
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

/// A run with what it trains on, and where.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    pub run: &'a Run<RunSpec>,
    pub data: &'a Data,
    pub lane: &'a Lane<'a>,
    pub after_epoch: &'a dyn Fn(),
}

impl Training<'_> {
    /// As [`Run::train`].
    pub fn follow(
        self,
        lock: &Lock,
        itinerary: Itinerary,
        visit: impl FnMut(usize, &mut Network, &Network) -> Result<()>,
    ) -> Result<Option<usize>> {
        let Self { run, data, lane, after_epoch } = self;
        let Some(start) = self.start()? else { return run.diverge_at_once(lock).map(|()| Some(0)) };
        let network = start.to_device(lane.device)?;
        let examples = data.set.train.like(network.parameters())?;
        let trainer = Trainer::new(network, run.spec().training)?;
        run.train(lock, Epochs { trainer, examples, lane, after_epoch }, itinerary, visit)
    }

    /// The initial network, or `None` if it was to reuse the weights of a run that diverged.
    fn start(self) -> Result<Option<Network>> {
        let mut spec = self.run.spec().clone();
        let (network, seed, epochs) = (spec.network, spec.training.seed, spec.epochs);
        let Some(narrower) = spec.grown_from.pop() else {
            return Ok(Some(network.build(self.data.set.train.shape(), self.data.set.classes, seed)?));
        };
        spec.network.width = narrower;
        let previous = self.run.sibling(spec)?;
        let training = Training { run: &previous, after_epoch: &|| {}, ..self };
        if training.follow(&previous.folder.lock()?, Itinerary::to(epochs), |_, _, _| Ok(()))?.is_some() {
            return Ok(None);
        }
        let narrow = previous.network(epochs, self.data, DType::F32, &Device::Cpu)?;
        Ok(Some(lip_models::widen_mlp(&narrow, network.width, seed)?))
    }
}

impl Run<RunSpec> {
    /// Sees to it that an opened run has whole weights of its start and of an epoch that it has been through.
    pub fn provide(&self, epoch: usize, data: &Data, device: &Device) -> Result<()> {
        let (record, reached) = (&self.asked, self.asked.history.len());
        let state = match record.status {
            Status::Unfinished => "is unfinished, and ".into(),
            Status::Diverged(epoch) => format!("diverged in epoch {epoch}, and "),
            Status::Complete => String::new(),
        };
        ensure!(epoch <= reached, "the run {state}has no epoch {epoch}, only 0 to {reached}");
        if self.has_whole(0, record) && self.has_whole(epoch, record) {
            return Ok(());
        }
        let lock = self.folder.try_lock()?;
        let lock = lock.with_context(|| {
            format!("the run has no weights for epoch {epoch}, and another process is at work on it")
        })?;
        let progress = Progress::new(format!("training to epoch {epoch}"), epoch as u64);
        let training =
            Training { run: self, data, lane: &Lane::alone(device), after_epoch: &|| progress.advance(1) };
        training.follow(&lock, Itinerary::to(epoch), |_, _, _| Ok(())).map(drop)
    }

    /// From the weights that were kept of this epoch.
    pub fn network(&self, epoch: usize, data: &Data, dtype: DType, device: &Device) -> Result<Network> {
        Ok(self.spec().network.load(self.weights_path(epoch)?, data.set.train.shape(), dtype, device)?)
    }
}
