//! Taking a learner to one round after another, by the shortest way: stored weights, a saved state, or training.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lip_autodiff::{Network, tensors};
use lip_training::{Checkpoint, Summary};

use super::folder::{REPLAY, RESUME};
use super::weights::read_tensors;
use super::{Record, Run, Spec, Status, make_folder, unless_damaged};
use crate::lanes::Worker;
use crate::progress::say;

/// The state is saved whenever the unsaved time reaches half of the saved, within these bounds.
const SAVE_INTERVAL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(60)];

/// A network in training.
pub trait Learner {
    /// The rounds that a checkpoint has behind it.
    fn rounds_in(checkpoint: &Checkpoint) -> usize;
    fn train_round(&mut self, threads: usize) -> lip_training::Result<Summary>;
    fn network(&self) -> &Network;
    fn checkpoint(&self) -> lip_training::Result<Checkpoint>;
    fn restore(&mut self, checkpoint: &Checkpoint) -> lip_training::Result<()>;
}

pub(super) struct Walk<'a, S, L> {
    run: &'a Run<S>,
    pub record: Record<S>,
    learner: L,
    worker: Worker<'a>,
    /// The rounds that the learner has behind it.
    round: usize,
    /// Saved states that it may jump to, in order.
    states: Vec<Checkpoint>,
    /// A round that did not come out as recorded. Only a jump leads past it.
    unrepeatable: Option<usize>,
    began: Instant,
    /// The round and the time of the last save.
    saved: (Option<usize>, Duration),
}

impl<'a, S: Spec, L: Learner> Walk<'a, S, L> {
    pub fn new(
        run: &'a Run<S>,
        record: Record<S>,
        states: Vec<Checkpoint>,
        learner: L,
        worker: Worker<'a>,
    ) -> Self {
        let (began, saved) = (Instant::now(), (None, Duration::ZERO));
        Self { run, record, learner, worker, round: 0, states, unrepeatable: None, began, saved }
    }

    /// Whether there is a file for the weights after `round`, whole or not.
    pub fn has_weights(&self, round: usize) -> bool {
        round <= self.record.history.len() && self.run.folder.weights(round, &self.record).exists()
    }

    /// `None` if the run diverges before it gets there, or cannot be repeated that far.
    pub fn network_after(&mut self, round: usize, keep: bool) -> Result<Option<Network>> {
        let path = self.run.folder.weights(round, &self.record);
        if self.has_weights(round)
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

    /// An error if any round that was trained again came out differently.
    pub fn check_repeated(&self) -> Result<()> {
        let Some(round) = self.unrepeatable else { return Ok(()) };
        bail!(
            "{} {round} does not come out as it first did, on another build or kind of processor: \
             run this where its run.json says that it was trained, or move {} away to train it anew",
            S::ROUND,
            self.run.folder.path().display()
        )
    }

    fn load(&self, path: &Path) -> Result<Option<Network>> {
        let Some(named) = unless_damaged(read_tensors(path))? else { return Ok(None) };
        let model = self.learner.network();
        let parameters =
            model.graph().flatten(&named).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Some(Network::new(model.graph().clone(), &tensors::like(&parameters, model.parameters())?)?))
    }

    /// Whether it got there.
    fn go_to(&mut self, round: usize) -> Result<bool> {
        if let Some(at) =
            self.states.iter().rposition(|state| (self.round..=round).contains(&L::rounds_in(state)))
        {
            self.learner.restore(&self.states[at])?;
            self.round = L::rounds_in(&self.states[at]);
            self.saved.0 = Some(self.round);
            self.states.drain(..=at);
        } else if self.unrepeatable == Some(self.round + 1) {
            return Ok(false);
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
            if !self.train_round()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the round agrees with the record or, if it is new, did not diverge.
    fn train_round(&mut self) -> Result<bool> {
        let summary = match self.learner.train_round(self.worker.lane.threads()) {
            Err(lip_training::Error::Diverged { .. }) => None,
            outcome => Some(outcome?),
        };
        self.worker.advance(1.0);
        match (self.record.history.get(self.round), summary) {
            (Some(&recorded), _) if summary == Some(recorded) => {}
            (Some(_), _) => {
                self.unrepeatable = Some(self.round + 1);
                return Ok(false);
            }
            (None, Some(summary)) => self.record.push(summary, &self.run.blank.maker),
            (None, None) => {
                self.record.status = Status::Diverged(self.round + 1);
                return self.run.save(&self.record).map(|()| false);
            }
        }
        self.round += 1;
        Ok(true)
    }

    fn save_state(&mut self) -> Result<()> {
        if self.saved.0 != Some(self.round) {
            let is_furthest = self.round == self.record.history.len();
            // The record comes first: a history can be cut to the state's length, but not lengthened.
            if is_furthest {
                self.run.save(&self.record)?;
            }
            let name = if is_furthest { RESUME } else { REPLAY };
            self.learner.checkpoint()?.save(self.run.folder.join(name))?;
        }
        self.saved = (Some(self.round), self.began.elapsed());
        Ok(())
    }
}
