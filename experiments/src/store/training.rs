//! Training a run into its folder, from wherever it last stopped.

use anyhow::Result;
use lip_autodiff::{DType, Device, Network};
use lip_training::{Checkpoint, Trainer};

use super::{RECORD, RESUME, Record, Run, Status, lock, make_folder, remove_if_there, write};
use crate::data::Data;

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
        let Some(start) = self.start(data, device)? else {
            self.record.status = Status::Diverged(0);
            return self.save_record();
        };
        let network = Network::new(start.graph().clone(), &start.parameters().to_device(device)?)?;
        let examples = data.set.train.like(network.parameters())?;
        let mut trainer = Trainer::new(network, spec.training)?;

        let _lock = lock(&self.folder)?;
        make_folder(&self.folder.join("checkpoints"))?;
        // Another process may have gone on while this one waited for the lock.
        *self = Self::in_folder(&self.folder, self.record.clone())?;
        self.record.note_training_on(device);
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
        remove_if_there(&resume)
    }

    /// The initial network, or `None` if it was to reuse the weights of a run that diverged.
    fn start(&self, data: &Data, device: &Device) -> Result<Option<Network>> {
        let mut spec = self.record.spec.clone();
        let (network, seed, epochs) = (spec.network, spec.training.seed, spec.epochs);
        let Some(narrower) = spec.grown_from.pop() else {
            return Ok(Some(network.build(data.set.train.shape(), data.set.classes, seed)?));
        };
        spec.network.width = narrower;
        let record = Record::new(spec, data, &self.record.data_dir, device)?;
        let mut previous = Self::in_folder(&self.folder.with_file_name(record.folder_name()), record)?;
        previous.train(data, device, |_| {})?;
        if previous.record.status != Status::Complete {
            return Ok(None);
        }
        let narrow = previous.network(epochs, data, DType::F32, &Device::Cpu)?;
        Ok(Some(lip_models::widen_mlp(&narrow, network.width, seed)?))
    }

    fn save_record(&self) -> Result<()> {
        write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&self.record)?)
    }
}
