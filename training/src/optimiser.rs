//! The rules that turn a gradient into a step.

use lip_autodiff::tensors::{self, Updates};
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Error, Network, Result, Tensor};

/// How a gradient g moves the parameters θ, at rate η and with momentum μ. Both are PyTorch's rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Optimiser {
    /// v ← μv + g, then θ ← θ − ηv.
    #[default]
    Sgd,
    /// m ← μm + (1 − μ)g and v ← β₂v + (1 − β₂)g², then θ ← θ − η·m̂/(√v̂ + 10⁻⁸) with both freed of their bias.
    Adam {
        /// β₂.
        beta2: f64,
    },
}

impl Optimiser {
    /// Adam with its usual β₂ = 0.999.
    pub const ADAM: Self = Self::Adam { beta2: 0.999 };
    pub(crate) const EPSILON: f64 = 1e-8;

    pub(crate) fn check(self, rate: f64, momentum: f64) -> Result<()> {
        Error::require(rate > 0.0 && rate.is_finite(), "the learning rate", rate, "positive and finite")?;
        let check_decay = |name, decay: f64| {
            Error::require((0.0..1.0).contains(&decay), name, decay, "at least 0 and below 1")
        };
        if let Self::Adam { beta2 } = self {
            check_decay("Adam's β₂", beta2)?;
        }
        check_decay("the momentum", momentum)
    }

    /// The state before the first step.
    pub(crate) fn start(self, network: &Network) -> Result<Checkpoint> {
        let (parameters, zeros) = (network.parameters().clone(), network.parameters().zeros_like()?);
        let squares = (self != Self::Sgd).then(|| zeros.clone());
        Ok(Checkpoint { epoch: 0, steps: 0, parameters, velocity: zeros, squares })
    }

    /// A copy of a checkpoint that `step` may change, on the network's device.
    pub(crate) fn resume(self, network: &Network, checkpoint: &Checkpoint) -> Result<Checkpoint> {
        if checkpoint.squares.is_some() == (self == Self::Sgd) {
            return Err(Error::OtherOptimiser);
        }
        checkpoint.map_tensors(|tensor| {
            network.graph().check_flat("a vector of the checkpoint", tensor)?;
            Ok(tensors::like(tensor, network.parameters())?.copy()?)
        })
    }

    /// Takes one step. The moments change in place, so they must be shared with nobody. The new parameters take
    /// the gradient's memory, which leaves the old ones as they are for those who hold them.
    pub(crate) fn step(
        self,
        state: &mut Checkpoint,
        mut gradient: Tensor,
        [rate, momentum]: [f64; 2],
        threads: usize,
    ) -> Result<()> {
        let (Checkpoint { steps, parameters, velocity, squares, .. }, updates) = (state, Updates { threads });
        *steps += 1;
        if let (Self::Adam { beta2 }, Some(squares)) = (self, squares) {
            updates.scale_and_add(velocity, momentum, 1.0 - momentum, &gradient)?;
            updates.scale_and_add_square(squares, beta2, 1.0 - beta2, &gradient)?;
            let [first, second] = [momentum, beta2].map(|decay| 1.0 - decay.powf(*steps as f64));
            let (scale, epsilon) = (-rate * second.sqrt() / first, Self::EPSILON * second.sqrt());
            updates.set_normalised(&mut gradient, scale, [velocity, squares], epsilon)?;
            updates.scale_and_add(&mut gradient, 1.0, 1.0, parameters)?;
        } else {
            updates.scale_and_add(velocity, momentum, 1.0, &gradient)?;
            updates.set_moved(&mut gradient, parameters, -rate, velocity)?;
        }
        *parameters = gradient;
        Ok(())
    }
}
