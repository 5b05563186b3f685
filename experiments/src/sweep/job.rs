//! One run of a sweep: what the store has of it, and making the rest.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use lip_autodiff::{Device, Examples, Graph, Network};
use lip_training::{Settings, Trainer};

use super::measured::Measured;
use super::need::passes;
use super::{Need, RunSpec, Training};
use crate::data::{Data, Split};
use crate::jobs::{Job, Size, seconds_each};
use crate::lanes::Lane;
use crate::measure::{Metric, Options, Subject};
use crate::progress::Progress;
use crate::results::Row;
use crate::setting::Setting;
use crate::store::{self, Folder, Itinerary, Lock, Run, Standing};

/// What all runs of one setting at one noise level share.
pub struct Plan {
    data: Arc<Data>,
    /// The weights to keep.
    kept: BTreeSet<usize>,
    requests: Vec<Request>,
}

/// One computation at one epoch.
struct Request {
    epoch: usize,
    split: Split,
    family: Metric,
    options: Options,
    file: String,
    /// The metrics that are reported of it. With none, it is made only if training passes its epoch.
    reported: Vec<Metric>,
    passes: f64,
}

impl Plan {
    pub fn new(setting: &Setting, needs: &[Need], data: Arc<Data>) -> Result<Self> {
        let (checkpoints, standard) = (setting.checkpoint_epochs(), Options::standard()?);
        let (mut requests, mut places) = (Vec::<Request>::new(), HashMap::new());
        let along = setting.along.iter().map(|need| (need.over_epochs(), false));
        for (need, is_reported) in needs.iter().map(|&need| (need, true)).chain(along) {
            let Need { metric, split, .. } = need;
            let applies = !(metric.needs_classes() && setting.data.regression);
            let Some(hash) = data.hash(split).filter(|_| applies) else { continue };
            let family = metric.family();
            let mut options = standard.clone();
            options.samples =
                setting.samples.or(need.samples).filter(|_| !matches!(metric, Metric::Error | Metric::Loss));
            let count = options.samples.map_or(usize::MAX, NonZeroUsize::get).min(data.count(split));
            let passes = passes(family) * count as f64 / data.set.train.count() as f64;
            for &epoch in
                if need.over_epochs { &checkpoints[..] } else { &checkpoints[checkpoints.len() - 1..] }
            {
                let key = store::key(&(family, epoch, split, hash, &options))?;
                let place = *places.entry(key.clone()).or_insert(requests.len());
                if place == requests.len() {
                    let (file, options) =
                        (format!("{epoch}-{}-{}-{key}.json", split.name(), family.name()), options.clone());
                    requests.push(Request {
                        epoch,
                        split,
                        family,
                        options,
                        file,
                        reported: Vec::new(),
                        passes,
                    });
                }
                requests[place].reported.extend(is_reported.then_some(metric));
            }
        }
        let kept = if setting.keep_checkpoints { checkpoints } else { vec![0, setting.epochs] };
        Ok(Self { data, kept: kept.into_iter().collect(), requests })
    }

    /// What a finished run takes on disk.
    pub fn bytes(&self, graph: &Graph, setting: &Setting) -> u64 {
        Size::bytes(graph, setting.training.optimiser, self.kept.len(), setting.epochs, self.requests.len())
    }
}

pub struct RunJob {
    pub run: Run<RunSpec>,
    pub plan: Arc<Plan>,
    pub size: Size,
    /// Once the store has them all.
    pub rows: Option<Vec<Row>>,
}

impl RunJob {
    pub fn blank(&self) -> Row {
        Row::blank(self.run.spec().network.width, self.run.spec().training.seed)
    }

    fn path(&self, request: &Request) -> PathBuf {
        self.run.folder.measurements().join(&request.file)
    }

    fn work_of(&self, passes: f64) -> u64 {
        (passes * self.size.round_cost as f64) as u64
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

    fn collect(&mut self) -> Option<u64> {
        let (standing, epochs) = (self.run.standing(), self.run.spec().epochs);
        let reached = match standing {
            Standing::Diverged(epoch) => {
                self.rows = Some(vec![self.blank().diverged(epoch)]);
                return None;
            }
            Standing::Trained => epochs,
            Standing::Reached(epoch) => epoch,
        };
        let (mut rows, mut missing) = (Vec::new(), Vec::new());
        for request in &self.plan.requests {
            let is_reported = !request.reported.is_empty();
            match store::read_json::<Measured>(&self.path(request)) {
                Ok(Some(found)) => {
                    rows.extend(found.rows(&self.blank(), |name| {
                        request.reported.iter().any(|metric| metric.covers(name))
                    }));
                }
                Ok(None) if !is_reported && (request.epoch < reached || standing == Standing::Trained) => {}
                _ => missing.push(request),
            }
        }
        let is_lost = |epoch: &usize| *epoch < reached && !self.run.earlier_weights(*epoch).exists();
        let wanted = missing.iter().map(|request| request.epoch).chain(self.plan.kept.iter().copied());
        let replayed = wanted.filter(is_lost).max();
        if standing == Standing::Trained && missing.is_empty() && replayed.is_none() {
            self.rows = Some(rows);
            return None;
        }
        let measuring: f64 = missing.iter().map(|request| request.passes).sum();
        Some(self.work_of((replayed.unwrap_or(0) + epochs - reached) as f64 + measuring))
    }

    fn work(&self, lock: &Lock, lane: &Lane, progress: &Progress) -> Result<()> {
        let mut itinerary = Itinerary { kept: self.plan.kept.clone(), ..Itinerary::default() };
        for request in &self.plan.requests {
            let path = self.path(request);
            let is_missing = store::unless_damaged(store::read_json::<Measured>(&path))?.is_none();
            if is_missing && (!request.reported.is_empty() || path.exists()) {
                itinerary.visited.insert(request.epoch);
            }
            itinerary.visited_in_passing.insert(request.epoch);
        }

        let mut placed = Vec::new();
        let after_epoch = &|| progress.advance(self.size.round_cost);
        let training = Training { run: &self.run, data: &self.plan.data, lane, after_epoch };
        let measure = |epoch, network: &mut Network, first: &Network| {
            for request in self.plan.requests.iter().filter(|request| request.epoch == epoch) {
                let path = self.path(request);
                if !matches!(store::read_json::<Measured>(&path), Ok(Some(_))) {
                    network.set_threads(lane.threads());
                    store::write_json(&path, &self.measure(request, [network, first], &mut placed)?)?;
                    progress.advance(self.work_of(request.passes));
                }
            }
            Ok(())
        };
        training.follow(lock, itinerary, measure).map(drop)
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
