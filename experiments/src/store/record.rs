//! What a run was asked to do, and how far it has come.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, Result};
use lip_autodiff::InstructionSet;
use lip_training::Summary;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Folder, RECORD, read_json};

/// The settings of one kind of run. It trains in rounds, which are epochs or steps.
pub trait Spec: Clone + Display + Serialize + DeserializeOwned {
    /// The store's folder for such runs.
    const SHELF: &'static str;
    /// What a round is called.
    const ROUND: &'static str;

    /// The start of its folder's name.
    fn stem(&self) -> String;
    /// Everything that decides the weights after a given number of rounds.
    fn identity(&self) -> impl Serialize;
    fn rounds(&self) -> usize;
    fn set_rounds(&mut self, rounds: usize);
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Unfinished,
    Complete,
    /// In this round.
    Diverged(usize),
}

/// The content of `run.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record<S> {
    /// Of the settings' identity.
    pub key: String,
    pub status: Status,
    /// What began the run.
    #[serde(flatten)]
    pub maker: Maker,
    /// Each change of that since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resumed: Vec<Handover>,
    #[serde(flatten)]
    pub spec: S,
    /// The lengths that it has been trained and measured to. A run may be extended, or asked for less.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub finished: BTreeSet<usize>,
    /// The running means of each completed round.
    pub history: Vec<Summary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maker {
    version: String,
    pub device: String,
    /// A CPU's vector instructions, on which the bits depend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    after: usize,
    #[serde(flatten)]
    maker: Maker,
}

impl<S: Spec> Record<S> {
    pub(super) fn new(spec: S, device: &str) -> Result<Self> {
        let key = super::key(&spec.identity())?;
        let instructions = (device == "cpu").then(|| format!("{:?}", InstructionSet::best()).to_lowercase());
        let maker = Maker { version: env!("CARGO_PKG_VERSION").into(), device: device.into(), instructions };
        Ok(Self {
            key,
            status: Status::Unfinished,
            maker,
            resumed: Vec::new(),
            spec,
            finished: BTreeSet::new(),
            history: Vec::new(),
        })
    }

    /// Of whatever run the folder holds.
    pub fn read(folder: &Folder) -> Result<Self> {
        let path = folder.join(RECORD);
        read_json(&path)?.with_context(|| format!("there is no record of a run, {}", path.display()))
    }

    /// Adds a round that `maker` trained.
    pub(super) fn push(&mut self, summary: Summary, maker: &Maker) {
        if self.resumed.last().map_or(&self.maker, |last| &last.maker) != maker {
            self.resumed.push(Handover { after: self.history.len(), maker: maker.clone() });
        }
        self.history.push(summary);
    }

    /// The length whose results stand for the run: the longest that was finished, or else the one it is to have.
    pub fn length(&self) -> usize {
        self.finished.last().copied().unwrap_or(self.spec.rounds())
    }

    /// The round in which it diverged, if that is one of the first `rounds`.
    pub fn divergence_within(&self, rounds: usize) -> Option<usize> {
        match self.status {
            Status::Diverged(round) if round <= rounds => Some(round),
            _ => None,
        }
    }
}
