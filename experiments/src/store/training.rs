//! Training a run into its folder, from whatever the folder holds.
//!
//! Training is repeatable, so one walk serves every case: it goes on from a stop, extends a finished run, and
//! trains again up to weights that are damaged or were not kept.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lip_autodiff::{Network, tensors};
use lip_training::{Checkpoint, Summary};

use super::folder::{CHECKPOINTS, FINAL_WEIGHTS, MEASUREMENTS, RECORD, REPLAY, RESUME};
use super::run::read_tensors;
use super::{
    Lock, Record, Run, Spec, Status, make_folder, remove_if_there, rename, unless_damaged, write_json,
};
use crate::progress::say;

/// The state is saved whenever the unsaved time reaches half of the saved, within these bounds.
const SAVE_INTERVAL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(60)];

/// A network in training.
pub trait Learner {
    /// The rounds that a checkpoint has behind it.
    fn rounds_in(checkpoint: &Checkpoint) -> usize;
    fn train_round(&mut self) -> lip_training::Result<Summary>;
    fn network(&self) -> &Network;
    fn checkpoint(&self) -> lip_training::Result<Checkpoint>;
    fn restore(&mut self, checkpoint: &Checkpoint) -> lip_training::Result<()>;
}

/// The rounds at which a walk stops.
#[derive(Default)]
pub struct Itinerary {
    /// Their weights are to be on disk. The first weights always are.
    pub kept: BTreeSet<usize>,
    pub visited: BTreeSet<usize>,
    /// Visited unless the run is already past them.
    pub visited_in_passing: BTreeSet<usize>,
}

impl Itinerary {
    pub fn to(round: usize) -> Self {
        Self { kept: [round].into(), ..Self::default() }
    }
}

struct Walk<'a, S, L> {
    run: &'a Run<S>,
    record: Record<S>,
    learner: L,
    /// The rounds that the learner has behind it.
    round: usize,
    /// Saved states that it may jump to.
    states: Vec<Checkpoint>,
    began: Instant,
    /// The round and the time of the last save.
    saved: (Option<usize>, Duration),
}

impl<S: Spec> Run<S> {
    /// Takes a fresh learner through the itinerary, and returns the round in which it diverged, if it did.
    ///
    /// `visit` gets a round, the network after it, and the first network.
    pub fn train<L: Learner>(
        &self,
        lock: &Lock,
        learner: L,
        itinerary: Itinerary,
        mut visit: impl FnMut(usize, &mut Network, &Network) -> Result<()>,
    ) -> Result<Option<usize>> {
        let Itinerary { mut kept, mut visited, visited_in_passing } = itinerary;
        let mut record = self.claim(lock)?;
        if let Some(round) = record.divergence_within(kept.last().copied().unwrap_or(0)) {
            return Ok(Some(round));
        }
        let states = self.states::<L>(&mut record)?;
        self.aim(&mut record)?;
        visited.extend(visited_in_passing.range(record.history.len()..));
        kept.insert(0);

        let saved = (None, Duration::ZERO);
        let mut walk = Walk { run: self, record, learner, round: 0, states, began: Instant::now(), saved };
        let mut first = None;
        for &round in kept.union(&visited) {
            let Some(mut network) = walk.network_after(round, kept.contains(&round))? else {
                return Ok(walk.record.divergence_within(round));
            };
            let first = match &mut first {
                Some(first) => first,
                none => none.insert(network.to_device(network.parameters().device())?),
            };
            if visited.contains(&round) {
                visit(round, &mut network, first)?;
            }
        }
        let (mut record, rounds) = (walk.record, self.spec().rounds());
        if kept.contains(&rounds) && record.finished.insert(rounds) {
            if rounds == record.spec.rounds() {
                record.status = Status::Complete;
            }
            self.save(&record)?;
        }
        remove_if_there(&self.folder.join(REPLAY))?;
        Ok(None)
    }

    /// Records that the run has no weights to start from, because the one that was to give them diverged.
    pub fn diverge_at_once(&self, _: &Lock) -> Result<()> {
        self.save(&Record { status: Status::Diverged(0), ..self.asked.clone() })
    }

    /// The folder's record. Without a whole one, nothing in the folder can be trusted to be of this run.
    pub fn claim(&self, _: &Lock) -> Result<Record<S>> {
        unless_damaged(self.stored())?.map_or_else(|| self.start_over(), Ok)
    }

    fn start_over(&self) -> Result<Record<S>> {
        if self.holds_tensors() || self.folder.measurements().exists() && !self.is_chosen {
            let mut places = (1..).map(|count| self.folder.join(&format!("set-aside-{count}")));
            let aside = places.find(|place| !place.exists()).unwrap_or_default();
            say(format_args!("starting over, with the earlier files in {}", aside.display()));
            for name in [MEASUREMENTS, RESUME, REPLAY, FINAL_WEIGHTS, CHECKPOINTS, RECORD] {
                if self.folder.join(name).exists() {
                    rename(&self.folder.join(name), &aside.join(name))?;
                }
            }
        }
        self.save(&self.asked)?;
        Ok(self.asked.clone())
    }

    /// The saved states, in order. An unfinished run's history is cut to what can be gone on from.
    fn states<L: Learner>(&self, record: &mut Record<S>) -> Result<Vec<Checkpoint>> {
        let load = |name| {
            let path = self.folder.join(name);
            // Reading it again tells a missing file from a damaged one, and both from a fault of the system.
            let explained =
                |error| read_tensors(&path)?.map_or(Ok(None), |_| Err(anyhow::Error::from(error)));
            unless_damaged(Checkpoint::load(&path).map(Some).or_else(explained))
        };
        let resume = load(RESUME)?;
        match &resume {
            _ if record.status != Status::Unfinished => {}
            Some(resume) => record
                .history
                .truncate(L::rounds_in(resume).max(record.finished.last().copied().unwrap_or(0))),
            // Training again would save nothing over this, and would need the same kind of processor.
            None if record.finished.is_empty() && !record.history.is_empty() => {
                *record = self.start_over()?
            }
            None => {}
        }
        let mut states: Vec<_> = load(REPLAY)?.into_iter().chain(resume).collect();
        states.sort_by_key(L::rounds_in);
        Ok(states)
    }

    /// Makes the asked length the run's own, unless the run is already past it or has diverged.
    fn aim(&self, record: &mut Record<S>) -> Result<()> {
        let (old, new) = (record.spec.rounds(), self.spec().rounds());
        // The data may have moved.
        record.spec = self.spec().clone();
        if new == old || new < record.history.len() || matches!(record.status, Status::Diverged(_)) {
            record.spec.set_rounds(old);
            return Ok(());
        }
        if self.folder.join(FINAL_WEIGHTS).exists() {
            rename(&self.folder.join(FINAL_WEIGHTS), &self.earlier_weights(old))?;
        }
        record.status = if record.finished.contains(&new) { Status::Complete } else { Status::Unfinished };
        self.save(record)?;
        // Only now, so that the last weights are never another round's than the record says.
        if self.earlier_weights(new).exists() {
            rename(&self.earlier_weights(new), &self.folder.join(FINAL_WEIGHTS))?;
        }
        Ok(())
    }

    fn save(&self, record: &Record<S>) -> Result<()> {
        write_json(&self.folder.join(RECORD), record)
    }
}

impl<S: Spec, L: Learner> Walk<'_, S, L> {
    /// `None` if the run diverges before it gets there.
    fn network_after(&mut self, round: usize, keep: bool) -> Result<Option<Network>> {
        let path = self.run.weights_file(round, &self.record);
        if round <= self.record.history.len()
            && let Some(network) = self.load(&path)?
        {
            return Ok(Some(network));
        }
        if !self.go_to(round)? {
            return Ok(None);
        }
        // Whatever is written of a round is thus never ahead of the state that the run would go on from.
        self.save_state()?;
        let network = self.learner.network();
        if keep || path.exists() {
            path.parent().map_or(Ok(()), make_folder)?;
            lip_models::weights::write(&path, network)?;
        }
        Ok(Some(network.to_device(network.parameters().device())?))
    }

    fn load(&self, path: &Path) -> Result<Option<Network>> {
        let Some(named) = unless_damaged(read_tensors(path))? else { return Ok(None) };
        let model = self.learner.network();
        let parameters =
            model.graph().flatten(&named).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Some(Network::new(model.graph().clone(), &tensors::like(&parameters, model.parameters())?)?))
    }

    /// Whether it got there without diverging.
    fn go_to(&mut self, round: usize) -> Result<bool> {
        if let Some(at) =
            self.states.iter().rposition(|state| (self.round..=round).contains(&L::rounds_in(state)))
        {
            self.learner.restore(&self.states[at])?;
            self.round = L::rounds_in(&self.states[at]);
            self.saved.0 = Some(self.round);
            self.states.drain(..=at);
        }
        let (name, unit) = (self.run.folder.path().display(), S::ROUND);
        if self.round == 0 && round > 0 && !self.record.history.is_empty() {
            say(format_args!("{name} has no weights for {unit} {round}: training it again from the start"));
        }
        while self.round < round {
            let [shortest, longest] = SAVE_INTERVAL;
            if self.began.elapsed() >= self.saved.1 + (self.saved.1 / 2).clamp(shortest, longest) {
                self.save_state()?;
            }
            let summary = match self.learner.train_round() {
                Err(lip_training::Error::Diverged { .. }) => None,
                outcome => Some(outcome?),
            };
            match (self.record.history.get(self.round), summary) {
                (Some(recorded), _) => ensure!(
                    summary == Some(*recorded),
                    "{unit} {} does not come out as it first did, on another build or kind of processor: \
                     run this where its run.json says that it was trained, or move {name} away to train it anew",
                    self.round + 1
                ),
                (None, Some(summary)) => self.record.push(summary, &self.run.asked.maker),
                (None, None) => {
                    self.record.status = Status::Diverged(self.round + 1);
                    return self.run.save(&self.record).map(|()| false);
                }
            }
            self.round += 1;
        }
        Ok(true)
    }

    fn save_state(&mut self) -> Result<()> {
        if self.saved.0 != Some(self.round) {
            let is_furthest = self.round == self.record.history.len();
            // The record comes first: a history can be cut to the state's length, but not lengthened.
            if is_furthest {
                self.run.save(&self.record)?;
            }
            self.learner.checkpoint()?.save(self.run.folder.join(if is_furthest {
                RESUME
            } else {
                REPLAY
            }))?;
        }
        self.saved = (Some(self.round), self.began.elapsed());
        Ok(())
    }
}
