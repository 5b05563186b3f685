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

/// What an optimiser carries from step to step. The tensors change in place, so they are shared with nobody.
#[derive(Debug)]
pub(crate) struct State {
    pub steps: usize,
    pub velocity: Tensor,
    pub squares: Option<Tensor>,
}

impl State {
    pub fn checkpoint(&self, network: &Network, epoch: usize) -> Result<Checkpoint> {
        let (parameters, velocity) = (network.parameters().copy()?, self.velocity.copy()?);
        let squares = self.squares.as_ref().map(Tensor::copy).transpose()?;
        Ok(Checkpoint { epoch, steps: self.steps, parameters, velocity, squares })
    }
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
    pub(crate) fn start(self, network: &Network) -> Result<State> {
        let zeros = || network.parameters().zeros_like();
        Ok(State { steps: 0, velocity: zeros()?, squares: (self != Self::Sgd).then(zeros).transpose()? })
    }

    /// The state at a checkpoint, on the device of the network, which takes the checkpoint's parameters.
    pub(crate) fn resume(self, network: &mut Network, checkpoint: &Checkpoint) -> Result<State> {
        let Checkpoint { steps, parameters, velocity, squares, .. } = checkpoint;
        if squares.is_some() == (self == Self::Sgd) {
            return Err(Error::OtherOptimiser);
        }
        for vector in [parameters, velocity].into_iter().chain(squares) {
            network.graph().check_flat("a vector of the checkpoint", vector)?;
        }
        let own = |vector| Ok::<_, Error>(tensors::like(vector, network.parameters())?.copy()?);
        let state = State {
            steps: *steps,
            velocity: own(velocity)?,
            squares: squares.as_ref().map(own).transpose()?,
        };
        network.set_parameters(parameters)?;
        Ok(state)
    }

    /// The parameters after one step. They take the gradient's memory, which leaves the old ones as they are for
    /// those who hold them.
    pub(crate) fn step(
        self,
        state: &mut State,
        parameters: &Tensor,
        mut gradient: Tensor,
        [rate, momentum]: [f64; 2],
        threads: usize,
    ) -> Result<Tensor> {
        let (State { steps, velocity, squares }, updates) = (state, Updates { threads });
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
        Ok(gradient)
    }
}
