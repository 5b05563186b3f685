//! Training a run into its folder, from wherever it last stopped.

use std::fs::File;

use anyhow::{Context, Result};
use lip_autodiff::{Device, Network};
use lip_training::{Checkpoint, Trainer};

use super::{RECORD, Run, Status, make_folder, write};
use crate::data::Data;

const RESUME: &str = "resume.safetensors";

impl Run {
    /// Trains until the run is complete or has diverged. `before_epoch` may set the trainer's threads.
    pub fn train(
        &mut self,
        data: &Data,
        device: &Device,
        mut before_epoch: impl FnMut(&mut Trainer),
    ) -> Result<()> {
        if self.record.status != Status::Unfinished {
            return Ok(());
        }
        let spec = self.record.spec.clone();
        let start = spec.network.build(data.set.train.shape(), data.set.classes, spec.training.seed)?;
        let network = Network::new(start.graph().clone(), &start.parameters().to_device(device)?)?;
        let examples = data.set.train.like(network.parameters())?;
        let mut trainer = Trainer::new(network, spec.training)?;

        let _lock = self.lock()?;
        // Another process may have gone on while this one waited for the lock.
        *self = Self::in_folder(&self.folder, self.record.clone())?;
        let resume = self.folder.join(RESUME);
        if resume.exists() {
            trainer.restore(&Checkpoint::load(&resume)?)?;
        }
        let checkpoints = spec.checkpoint_epochs();
        while self.record.status == Status::Unfinished {
            let epoch = trainer.epoch();
            self.record.history.truncate(epoch);
            // The weights come before the record that lists them, and that before the state to resume from.
            if checkpoints.contains(&epoch) {
                if epoch == 0 {
                    self.save_record()?;
                }
                lip_models::weights::write(self.weights_path(epoch), trainer.network())?;
                if epoch == spec.epochs {
                    self.record.status = Status::Complete;
                    break;
                }
                self.save_record()?;
                trainer.checkpoint()?.save(&resume)?;
            }
            before_epoch(&mut trainer);
            match trainer.run_epoch(&examples) {
                Ok(summary) => self.record.history.push(summary),
                Err(lip_training::Error::Diverged { epoch }) => self.record.status = Status::Diverged(epoch),
                Err(error) => return Err(error.into()),
            }
        }
        self.save_record()?;
        if resume.exists() {
            std::fs::remove_file(&resume)?;
        }
        Ok(())
    }

    fn save_record(&self) -> Result<()> {
        write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&self.record)?)
    }

    /// Waits until no other process trains in this folder.
    fn lock(&self) -> Result<File> {
        make_folder(&self.folder.join("checkpoints"))?;
        let path = self.folder.join(".lock");
        let lock = || {
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        lock().with_context(|| format!("cannot lock {}", path.display()))
    }
}
