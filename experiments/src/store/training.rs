//! Training a run into its folder, from whatever the folder holds.
//!
//! Training is repeatable, so one walk serves every case: it goes on from a stop, extends a finished run, and
//! trains again up to weights that are damaged or were not kept.

use std::collections::BTreeSet;

use anyhow::Result;
use lip_autodiff::Network;
use lip_training::Checkpoint;

use super::folder::{CHECKPOINTS, FINAL_WEIGHTS, MEASUREMENTS, RECORD, REPLAY, RESUME};
use super::walk::Walk;
use super::weights::read_tensors;
use super::{Learner, Lock, Record, Run, Spec, Status, remove_if_there, rename, unless_damaged, write_json};
use crate::lanes::Worker;
use crate::progress::say;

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

impl<S: Spec> Run<S> {
    /// Takes a fresh learner through the itinerary, and returns the round in which it diverged, if it did.
    ///
    /// `visit` gets a round, the network after it, and the first network. If recorded rounds cannot be repeated, the
    /// stops that do not need them are still made before the error.
    pub fn train<L: Learner>(
        &self,
        lock: &Lock,
        learner: L,
        worker: Worker,
        itinerary: Itinerary,
        mut visit: impl FnMut(usize, &mut Network, &Network) -> Result<()>,
    ) -> Result<Option<usize>> {
        let Itinerary { mut kept, mut visited, visited_in_passing } = itinerary;
        let (mut record, last) = (self.claim(lock)?, kept.last().copied().unwrap_or(0));
        if let Some(round) = record.divergence_within(last) {
            return Ok(Some(round));
        }
        let states = self.states::<L>(&mut record)?;
        self.aim(&mut record)?;
        visited.extend(visited_in_passing.range(record.history.len()..));
        kept.insert(0);

        let (mut walk, mut first) = (Walk::new(self, record, states, learner, worker), None);
        for &round in kept.union(&visited) {
            // Weights between the first and the last are read only when they are needed.
            if (1..last).contains(&round) && !visited.contains(&round) && walk.has_weights(round) {
                continue;
            }
            let Some(mut network) = walk.network_after(round, kept.contains(&round))? else {
                match walk.record.divergence_within(round) {
                    None => continue,
                    diverged => return Ok(diverged),
                }
            };
            let first = match &mut first {
                Some(first) => first,
                none => none.insert(network.to_device(network.parameters().device())?),
            };
            if visited.contains(&round) {
                visit(round, &mut network, first)?;
            }
            if round == self.spec().rounds() {
                self.finish(&mut walk.record)?;
            }
        }
        walk.check_repeated()?;
        remove_if_there(&self.folder.join(REPLAY))?;
        Ok(None)
    }

    /// Records that the run has been trained to the asked length.
    fn finish(&self, record: &mut Record<S>) -> Result<()> {
        let rounds = self.spec().rounds();
        if !record.finished.insert(rounds) {
            return Ok(());
        }
        if rounds == record.spec.rounds() {
            record.status = Status::Complete;
        }
        self.save(record)
    }

    /// Records that the run has no weights to start from, because the one that was to give them diverged.
    pub fn diverge_at_once(&self, _: &Lock) -> Result<()> {
        self.save(&Record { status: Status::Diverged(0), ..self.blank.clone() })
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
        self.save(&self.blank)?;
        Ok(self.blank.clone())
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
        let (last, earlier) =
            (self.folder.join(FINAL_WEIGHTS), |round| self.folder.earlier_weights::<S>(round));
        if last.exists() {
            rename(&last, &earlier(old))?;
        }
        record.status = if record.finished.contains(&new) { Status::Complete } else { Status::Unfinished };
        self.save(record)?;
        // Only now, so that the last weights are never another round's than the record says.
        if earlier(new).exists() {
            rename(&earlier(new), &last)?;
        }
        Ok(())
    }

    pub(super) fn save(&self, record: &Record<S>) -> Result<()> {
        write_json(&self.folder.join(RECORD), record)
    }
}
