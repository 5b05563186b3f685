//! The GPU's training step: against float64, and replayed as a graph against launched kernel by kernel.

use super::cases::{ACTIVATIONS, ATTENTION, Case, Draw, MIXED, SAMPLES, SMOOTH, uniform};
use super::passes::reference;
use super::{Check, FLOAT32_TOLERANCE, relative_error};
use crate::gpu::{Adam, Batches};
use crate::kernels::gpu::{Rounding, Steps};
use crate::tensors::to_host;
use crate::{Crop, Device, Examples, Loss, Result, Tensor};

/// TF32 rounds each factor by up to 2⁻¹¹, through several layers and steps.
const TF32_TOLERANCE: f64 = 1e-2;
/// The same kernels give the same bits, unless cuDNN offers only sums in no fixed order.
const REPLAY_TOLERANCE: f64 = 1e-5;

/// Two epochs with their own orders and settings, in which both batch sizes are recorded and replayed.
const ORDERS: [[usize; SAMPLES]; 2] = [[4, 0, 6, 2, 5, 1, 3], [1, 5, 0, 3, 6, 4, 2]];
const EPOCHS: [Batches<'static>; 2] = [
    Batches { order: &ORDERS[0], size: 3, rate: 0.02, momentum: 0.9, weight_decay: 0.0, crops: None },
    Batches { order: &ORDERS[1], size: 3, rate: 0.05, momentum: 0.5, weight_decay: 0.3, crops: Some(&CROPS) },
];
const CROPS: [Crop; SAMPLES] = [
    Crop { down: 0, right: 0, flip: true },
    Crop { down: 1, right: 0, flip: false },
    Crop { down: -1, right: 1, flip: true },
    Crop { down: 0, right: -1, flip: false },
    Crop { down: 2, right: -1, flip: true },
    Crop { down: 0, right: 0, flip: false },
    Crop { down: -2, right: 1, flip: false },
];

/// Adam's β₂ and ε.
const ADAM: [f64; 2] = [0.9, 1e-3];

#[derive(Clone, Copy)]
enum Rule {
    Sgd(Loss),
    /// SGD on real targets.
    Regression,
    Adam,
}

impl Rule {
    fn loss(self) -> Loss {
        match self {
            Self::Sgd(loss) => loss,
            Self::Regression => Loss::Squared,
            Self::Adam => Loss::CrossEntropy,
        }
    }

    fn draw(self, case: &Case) -> Result<Draw> {
        let mut draw = case.draw()?;
        if let Self::Regression = self {
            let targets = uniform("targets", SAMPLES * draw.graph.output_count());
            let targets = Tensor::from_iter(targets, &Device::Cpu)?.reshape((SAMPLES, ()))?;
            draw.examples = Examples::regression(draw.examples.inputs(), &targets)?;
        }
        Ok(draw)
    }
}

/// How far the parameters moved, the velocity, and each epoch's loss and error.
type Outcome = [Vec<f64>; 3];

pub(super) fn check(device: &Device) -> [Check; 7] {
    let against_float64 = |case: &Case, pass, rule, rounding, tolerance| {
        Check::new(case.name, pass, tolerance, || {
            // In TF32 a near tie may turn a prediction, so only the other two parts are compared.
            let parts = if rounding == Rounding::Tf32 { 2 } else { 3 };
            worst(&on_gpu(case, device, rule, rounding, true)?[..parts], &in_float64(case, rule)?)
        })
    };
    let replayed = |case: &Case, rule| {
        let steps = |replays| on_gpu(case, device, rule, Rounding::Tf32, replays);
        Check::new(case.name, "graph against plain steps", REPLAY_TOLERANCE, || {
            worst(&steps(true)?, &steps(false)?)
        })
    };
    let [sgd, squared] = [Loss::CrossEntropy, Loss::Squared].map(Rule::Sgd);
    [
        against_float64(&SMOOTH, "SGD on cross-entropy", sgd, Rounding::Float32, FLOAT32_TOLERANCE),
        against_float64(&SMOOTH, "SGD on the squared loss", squared, Rounding::Float32, FLOAT32_TOLERANCE),
        against_float64(
            &SMOOTH,
            "SGD on real targets",
            Rule::Regression,
            Rounding::Float32,
            FLOAT32_TOLERANCE,
        ),
        against_float64(&SMOOTH, "SGD in TF32", sgd, Rounding::Tf32, TF32_TOLERANCE),
        against_float64(&ACTIVATIONS, "Adam", Rule::Adam, Rounding::Float32, FLOAT32_TOLERANCE),
        replayed(&MIXED, sgd),
        replayed(&ATTENTION, Rule::Adam),
    ]
}

fn worst(found: &[Vec<f64>], expected: &Outcome) -> Result<f64> {
    found.iter().zip(expected).try_fold(0.0, |worst, (found, expected)| {
        // Unlike `f64::max`, this keeps a NaN.
        Ok(std::cmp::max_by(worst, relative_error(found, expected)?.abs(), f64::total_cmp))
    })
}

fn on_gpu(case: &Case, device: &Device, rule: Rule, rounding: Rounding, replays: bool) -> Result<Outcome> {
    let Draw { graph, parameters, examples } = rule.draw(case)?;
    let start = parameters.to_device(device)?;
    let (zeros, [beta2, epsilon]) = (&start.zeros_like()?, ADAM);
    let adam = matches!(rule, Rule::Adam).then_some(Adam { beta2, epsilon, steps: 0, squares: zeros });
    let mut steps = Steps::new(&graph, [&start, zeros], adam, rule.loss(), rounding)?;
    steps.replays = replays;
    let mut scores = Vec::new();
    for batches in EPOCHS {
        let score = steps.run(&examples, batches)?;
        scores.extend([score.loss].into_iter().chain(score.error));
    }
    outcome(&start, &steps.parameters()?, &steps.velocity()?, scores)
}

fn in_float64(case: &Case, rule: Rule) -> Result<Outcome> {
    let draw = rule.draw(case)?;
    let mut network = reference(&draw)?;
    let (start, mut velocity) = (network.parameters().clone(), network.parameters().zeros_like()?);
    let (mut squares, mut steps, mut scores, [beta2, epsilon]) = (velocity.clone(), 0, Vec::new(), ADAM);
    for Batches { order, size, rate, momentum, weight_decay, crops } in EPOCHS {
        let examples = draw.examples.select_cropped(order, crops.unwrap_or(&[Crop::default(); SAMPLES]))?;
        let (mut loss, mut error) = (0.0, Some(0.0));
        for batch in Vec::from_iter(0..SAMPLES).chunks(size) {
            let mut gradient = network.batch_gradient(&examples, batch, rule.loss())?;
            gradient.vector = (gradient.vector + (network.parameters() * weight_decay)?)?;
            let change = if let Rule::Adam = rule {
                steps += 1;
                velocity = ((velocity * momentum)? + (&gradient.vector * (1.0 - momentum))?)?;
                squares = ((squares * beta2)? + (gradient.vector.sqr()? * (1.0 - beta2))?)?;
                let root = ((&squares / (1.0 - beta2.powi(steps)))?.sqrt()? + epsilon)?;
                ((&velocity / (1.0 - momentum.powi(steps)))? / root)?
            } else {
                velocity = ((velocity * momentum)? + gradient.vector)?;
                velocity.clone()
            };
            network.set_parameters(&(network.parameters() - (change * rate)?)?)?;
            let share = batch.len() as f64 / SAMPLES as f64;
            loss += share * gradient.loss;
            error = error.zip(gradient.error).map(|(mean, error)| mean + share * error);
        }
        scores.extend([loss].into_iter().chain(error));
    }
    outcome(&start, network.parameters(), &velocity, scores)
}

fn outcome(start: &Tensor, end: &Tensor, velocity: &Tensor, scores: Vec<f64>) -> Result<Outcome> {
    Ok([to_host(&(end - start)?)?, to_host(velocity)?, scores])
}
