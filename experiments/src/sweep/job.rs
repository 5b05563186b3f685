//! One run of a sweep: what the store has of it, and making the rest.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use lip_autodiff::{Device, Examples, Network};
use lip_training::{Settings, Trainer};

use super::RunSpec;
use super::measured::Measured;
use super::plan::{Plan, Request};
use crate::data::Split;
use crate::jobs::{Job, Size, seconds_each};
use crate::lanes::Worker;
use crate::measure::Subject;
use crate::row::Row;
use crate::store::{self, Folder, Itinerary, Lock, Run, Standing};

pub struct RunJob {
    pub run: Run<RunSpec>,
    pub plan: Arc<Plan>,
    pub size: Size,
}

impl RunJob {
    /// What the store has of the reported metrics, if the run was trained to its end. A row says if any is missing.
    pub fn rows(&self) -> Vec<Row> {
        let blank = Row::blank(self.run.spec().network.width, self.run.spec().training.seed);
        match self.run.standing() {
            Standing::Diverged(epoch) => return vec![blank.diverged(epoch)],
            Standing::Reached(_) => return vec![blank.failed()],
            Standing::Trained => {}
        }
        let (mut rows, mut failure) = (Vec::new(), None);
        for request in self.plan.requests.iter().filter(|request| request.is_reported()) {
            let is_wanted = |name: &str| request.reported.iter().any(|metric| metric.covers(name));
            match self.read(request) {
                Ok(Some(measured)) => rows.extend(measured.rows(&blank, is_wanted)),
                _ => failure = Some(blank.failed()),
            }
        }
        rows.extend(failure);
        rows
    }

    fn path(&self, request: &Request) -> PathBuf {
        self.run.folder.measurements().join(&request.file)
    }

    fn read(&self, request: &Request) -> Result<Option<Measured>> {
        store::read_json(&self.path(request))
    }

    /// `placed` holds the splits that are on the device already.
    fn measure(
        &self,
        request: &Request,
        [network, first]: [&Network; 2],
        placed: &mut Vec<(Split, Examples)>,
    ) -> Result<Measured> {
        let Request { epoch, split, family, ref options, .. } = *request;
        let at = placed.iter().position(|(placed, _)| *placed == split).unwrap_or(placed.len());
        if at == placed.len() {
            placed.push((split, self.plan.data.examples(split)?.like(network.parameters())?));
        }
        let training = self.run.spec().training;
        let mut subject = Subject::new(network, &placed[at].1, training.loss, options)?;
        subject.origin = Some((first, training));
        let values = subject
            .measure(family)
            .or_else(|error| family.overflowed(error))
            .with_context(|| format!("cannot measure {} at epoch {epoch}", family.name()))?;
        let sha256 = self.plan.data.hash(split).unwrap_or_default().into();
        Ok(Measured { epoch, split, sha256, samples: options.samples, values })
    }
}

impl Job for RunJob {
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
        let epochs = self.run.spec().epochs;
        let (is_trained, reached) = match self.run.standing() {
            Standing::Diverged(_) => return None,
            Standing::Trained => (true, epochs),
            Standing::Reached(epoch) => (false, epoch),
        };
        let is_missing = |request: &&Request| match self.read(request) {
            Ok(None) => request.is_reported() || !is_trained && request.epoch >= reached,
            found => found.is_err(),
        };
        let missing: Vec<_> = self.plan.requests.iter().filter(is_missing).collect();
        let wanted = missing.iter().map(|request| request.epoch).chain(self.plan.kept.iter().copied());
        let replayed = wanted.filter(|&epoch| epoch < reached && !self.run.has_kept(epoch)).max();
        // The weights come last, as only they take long to read.
        if is_trained && missing.is_empty() && replayed.is_none() && self.run.has_whole_weights(epochs) {
            return None;
        }
        let measuring: f64 = missing.iter().map(|request| request.cost).sum();
        let training = (replayed.unwrap_or(0) + epochs - reached) as f64;
        Some(((training + measuring) * self.size.round_cost as f64) as u64)
    }

    fn work(&self, lock: &Lock, worker: Worker) -> Result<()> {
        let Plan { data, kept, requests } = &*self.plan;
        let mut itinerary = Itinerary { kept: kept.clone(), ..Itinerary::default() };
        let mut lacking = HashSet::new();
        for request in requests {
            let is_wanted = request.is_reported() || self.path(request).exists();
            if is_wanted && store::unless_damaged(self.read(request))?.is_none() {
                lacking.insert(&request.file);
                itinerary.visited.insert(request.epoch);
            }
            itinerary.visited_in_passing.insert(request.epoch);
        }

        let mut placed = Vec::new();
        let measure = |epoch, network: &mut Network, first: &Network| {
            for request in requests.iter().filter(|request| request.epoch == epoch) {
                // A run that starts over has set even its whole files aside.
                let path = self.path(request);
                if lacking.contains(&request.file) || !path.exists() {
                    network.set_threads(worker.lane.threads());
                    store::write_json(&path, &self.measure(request, [network, first], &mut placed)?)?;
                    worker.advance(request.cost);
                }
            }
            Ok(())
        };
        self.run.train_on(lock, data, worker, itinerary, measure).map(drop)
    }

    fn time_round(&self, device: &Device) -> Result<f64> {
        let (RunSpec { network, training, .. }, set) = (self.run.spec(), &self.plan.data.set);
        let network = network.build(set.train.shape(), set.classes, 0)?.to_device(device)?;
        let batch: Vec<usize> = (0..training.batch_size.min(set.train.count())).collect();
        let examples = set.train.select(&batch)?.like(network.parameters())?;
        let mut trainer = Trainer::new(network, Settings { rate: f64::MIN_POSITIVE, ..*training })?;
        trainer.set_threads(1);
        let step = seconds_each(|| Ok(trainer.step(&examples, &batch).map(drop)?))?;
        Ok(step * set.train.count() as f64 / batch.len() as f64)
    }
}
