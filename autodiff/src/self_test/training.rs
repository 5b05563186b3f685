//! The GPU's training step: against float64, and replayed as a graph against launched kernel by kernel.

use super::cases::{Case, Draw, MIXED, SAMPLES, SMOOTH};
use super::passes::reference;
use super::{Check, FLOAT32_TOLERANCE, relative_error};
use crate::gpu::Batches;
use crate::kernels::gpu::{Rounding, Steps};
use crate::tensors::to_host;
use crate::{Device, Loss, Result, Tensor};

/// TF32 rounds each factor by up to 2⁻¹¹, through several layers and steps.
const TF32_TOLERANCE: f64 = 1e-2;
/// The same kernels give the same bits, unless cuDNN offers only sums in no fixed order.
const REPLAY_TOLERANCE: f64 = 1e-5;

/// Two epochs with their own orders and rates, in which both batch sizes are recorded and replayed.
const ORDERS: [[usize; SAMPLES]; 2] = [[4, 0, 6, 2, 5, 1, 3], [1, 5, 0, 3, 6, 4, 2]];
const EPOCHS: [Batches<'static>; 2] = [
    Batches { order: &ORDERS[0], size: 3, rate: 0.02, momentum: 0.9 },
    Batches { order: &ORDERS[1], size: 3, rate: 0.05, momentum: 0.5 },
];

/// How far the parameters moved, the velocity, and each epoch's loss and error.
type Outcome = [Vec<f64>; 3];

pub(super) fn check(device: &Device) -> [Check; 4] {
    let against_float64 = |pass, loss, rounding, tolerance| {
        Check::new(SMOOTH.name, pass, tolerance, || {
            // In TF32 a near tie may turn a prediction, so only the other two parts are compared.
            let parts = if rounding == Rounding::Tf32 { 2 } else { 3 };
            worst(&on_gpu(&SMOOTH, device, loss, rounding, true)?[..parts], &in_float64(&SMOOTH, loss)?)
        })
    };
    let mixed = |replays| on_gpu(&MIXED, device, Loss::CrossEntropy, Rounding::Tf32, replays);
    [
        against_float64("SGD on cross-entropy", Loss::CrossEntropy, Rounding::Float32, FLOAT32_TOLERANCE),
        against_float64("SGD on the squared loss", Loss::Squared, Rounding::Float32, FLOAT32_TOLERANCE),
        against_float64("SGD in TF32", Loss::CrossEntropy, Rounding::Tf32, TF32_TOLERANCE),
        Check::new(MIXED.name, "graph against plain steps", REPLAY_TOLERANCE, || {
            worst(&mixed(true)?, &mixed(false)?)
        }),
    ]
}

fn worst(found: &[Vec<f64>], expected: &Outcome) -> Result<f64> {
    found.iter().zip(expected).try_fold(0.0, |worst, (found, expected)| {
        // Unlike `f64::max`, this keeps a NaN.
        Ok(std::cmp::max_by(worst, relative_error(found, expected)?.abs(), f64::total_cmp))
    })
}

fn on_gpu(case: &Case, device: &Device, loss: Loss, rounding: Rounding, replays: bool) -> Result<Outcome> {
    let Draw { graph, parameters, examples } = case.draw()?;
    let start = parameters.to_device(device)?;
    let mut steps = Steps::new(&graph, [&start, &start.zeros_like()?], loss, rounding)?;
    steps.replays = replays;
    let mut scores = Vec::new();
    for batches in EPOCHS {
        let score = steps.run(&examples, batches)?;
        scores.extend([score.loss, score.error]);
    }
    outcome(&start, &steps.parameters()?, &steps.velocity()?, scores)
}

fn in_float64(case: &Case, loss: Loss) -> Result<Outcome> {
    let draw = case.draw()?;
    let mut network = reference(&draw)?;
    let (start, mut velocity) = (network.parameters().clone(), network.parameters().zeros_like()?);
    let mut scores = Vec::new();
    for Batches { order, size, rate, momentum } in EPOCHS {
        let mut sums = [0.0; 2];
        for batch in order.chunks(size) {
            let gradient = network.batch_gradient(&draw.examples, batch, loss)?;
            velocity = ((velocity * momentum)? + gradient.vector)?;
            network.set_parameters(&(network.parameters() - (&velocity * rate)?)?)?;
            sums =
                [sums[0] + gradient.loss * batch.len() as f64, sums[1] + gradient.error * batch.len() as f64];
        }
        scores.extend(sums.map(|sum| sum / order.len() as f64));
    }
    outcome(&start, network.parameters(), &velocity, scores)
}

fn outcome(start: &Tensor, end: &Tensor, velocity: &Tensor, scores: Vec<f64>) -> Result<Outcome> {
    Ok([to_host(&(end - start)?)?, to_host(velocity)?, scores])
}
