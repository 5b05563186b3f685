//! Streaming samples through a graph, a group at a time.

mod group;
mod plan;
mod program;
mod runners;
pub(crate) mod schedule;
mod step;
mod table_norms;
mod tape;
mod workspace;

pub use group::Group;
pub(crate) use plan::Plan;
pub(crate) use program::{Program, Runner, Visitor};
pub(crate) use runners::Runners;
pub(crate) use workspace::Workspace;

use crate::Tensor;

/// How the forward pass may round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Masks {
    /// Exact zeros and ties stay exact, so that rounding neither switches a ReLU on nor moves a maximum.
    /// Measured derivatives need this: on a flat background the difference reaches several percent.
    #[default]
    Exact,
    /// Winograd's convolution may be used. It is up to three times as fast and the logits are as good,
    /// but an activation that is exactly zero becomes rounding noise.
    Fast,
}

/// The samples of one [`Network::run`](crate::Network::run), and how to run them.
#[derive(Clone, Copy, Debug)]
pub struct Pass<'a> {
    pub(crate) inputs: &'a Tensor,
    pub(crate) samples: Option<&'a [usize]>,
    pub(crate) direction: Option<&'a Tensor>,
    pub(crate) masks: Masks,
    /// A flat vector that nobody needs any more.
    pub(crate) spare: Option<&'a Tensor>,
}

impl<'a> Pass<'a> {
    /// A pass over all of the N×C×H×W `inputs`, in order.
    pub fn over(inputs: &'a Tensor) -> Self {
        Self { inputs, samples: None, direction: None, masks: Masks::Exact, spare: None }
    }

    /// Takes only these samples, in this order.
    pub fn samples(self, samples: &'a [usize]) -> Self {
        Self { samples: Some(samples), ..self }
    }

    /// Sets the flat direction in parameter space that tangents follow.
    pub fn along(self, direction: &'a Tensor) -> Self {
        Self { direction: Some(direction), ..self }
    }

    /// Sets how the forward pass may round.
    pub fn masks(self, masks: Masks) -> Self {
        Self { masks, ..self }
    }
}
