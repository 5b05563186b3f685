//! Timing the inner loops, on the cases that `peer/timings.py` times in PyTorch.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lip_autodiff::{Device, Examples, Loss, Network, Shape, Tensor, random};
use lip_curvature::{Curvature, Matrix, TraceMethod};
use lip_models::{NetworkSpec, Transformer};
use lip_training::text::{Pairs, TextSettings, TextTrainer};
use lip_training::{Settings, Trainer};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::lanes::Lanes;
use crate::overrides::Span;

const BATCH: usize = 128;
const SHAPE: Shape = Shape::new(3, 32, 32);
/// A batch for translation has `BATCH` pairs of sentences of this length.
const SENTENCE: usize = 32;
const VOCABULARY: &str = "10000";
/// A GPU is waited for only at the end of an epoch, so a training step is timed as one of this many.
const GPU_STEPS: usize = 50;
/// The most steps in one epoch of a sweep: CIFAR's.
const EPOCH_STEPS: usize = 390;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Job {
    Train,
    Evaluate,
    Lipschitz,
    Hvp,
    Trace,
    /// A training step of each width, side by side.
    Sweep,
}

/// `JOB:NETWORK:WIDTH[:CLASSES]`, on 128 random 3×32×32 images. A sweep has a range of widths.
#[derive(Clone, Debug)]
pub struct Case {
    /// The case as it was written.
    pub text: String,
    job: Job,
    /// Empty for translation, which has a Transformer of `width` and as many tokens as `classes`.
    networks: Vec<NetworkSpec>,
    width: usize,
    classes: usize,
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (job, name, width, classes) = match text.split(':').collect::<Vec<_>>()[..] {
            [job, name @ "translation", width] => (job, name, width, VOCABULARY),
            [job, name, width] => (job, name, width, "10"),
            [job, name, width, classes] => (job, name, width, classes),
            _ => bail!("write JOB:NETWORK:WIDTH[:CLASSES], as in train:convnet:14"),
        };
        let job = clap::ValueEnum::from_str(job, true)
            .ok()
            .context("the jobs are train, evaluate, lipschitz, hvp, trace and sweep")?;
        let classes = classes.parse().unwrap_or(0);
        ensure!(classes > 0, "the number of classes must be a whole number from 1");
        if name == "translation" {
            ensure!(
                matches!(job, Job::Train) && classes > 1,
                "translation has only the job train, on two tokens or more"
            );
            return Ok(Self { text: text.into(), job, networks: Vec::new(), width: width.parse()?, classes });
        }
        let networks = match job {
            Job::Sweep => width
                .parse::<Span>()?
                .0
                .map(|width| format!("{name}:{width}").parse())
                .collect::<Result<_, _>>()?,
            _ => vec![format!("{name}:{width}").parse()?],
        };
        Ok(Self { text: text.into(), job, networks, width: 0, classes })
    }
}

impl Case {
    /// The time of one call in milliseconds, from calls that fill `budget`.
    pub fn time(&self, lanes: &Lanes, budget: Duration) -> Result<f64> {
        let (device, loss) = (lanes.first(), Loss::CrossEntropy);
        let Some(&spec) = self.networks.first() else { return self.time_translation(device, budget) };
        let (network, examples) = self.draw(spec, device)?;
        let hessian = Curvature::new(&network, &examples, loss, Matrix::Hessian)?;
        match self.job {
            Job::Evaluate => {
                median_ms(device, budget, || Ok(lip_curvature::scores(&network, &examples, loss)?))
            }
            Job::Lipschitz => {
                median_ms(device, budget, || Ok(lip_curvature::lipschitz(&network, examples.inputs())?))
            }
            Job::Hvp => {
                let direction = Tensor::new(normal("direction", hessian.dimension()), device)?;
                median_ms(device, budget, || Ok(hessian.product(&direction)?))
            }
            Job::Trace => median_ms(device, budget, || Ok(hessian.trace(TraceMethod::Exact, 0)?)),
            Job::Train => {
                let (mut trainer, steps) = (trainer(network)?, if device.is_cpu() { 1 } else { GPU_STEPS });
                let order = batches(steps);
                Ok(median_ms(device, budget, || Ok(trainer.steps(&examples, &order)?))? / steps as f64)
            }
            Job::Sweep => self.time_sweep(lanes, budget),
        }
    }

    fn time_translation(&self, device: &Device, budget: Duration) -> Result<f64> {
        let start = Transformer::new(self.width, self.classes).build(0)?;
        let network = Network::new(start.graph().clone(), &start.parameters().to_device(device)?)?;
        let mut stream = random::stream(0, "tokens", 0);
        let mut sentence = || (0..SENTENCE).map(|_| stream.random_range(1..self.classes as u32)).collect();
        let pairs = Pairs::new((0..BATCH).map(|_| [sentence(), sentence()]).collect())?;
        let mut trainer = TextTrainer::new(
            network,
            &pairs,
            TextSettings { batch_tokens: BATCH * SENTENCE, ..TextSettings::default() },
        )?;
        median_ms(device, budget, || Ok(trainer.step()?))
    }

    /// Runs ever longer sweeps until one fills the budget. Its time includes setting up each network, so
    /// it must also be ten times as long as the shortest.
    fn time_sweep(&self, lanes: &Lanes, budget: Duration) -> Result<f64> {
        let (mut steps, mut shortest) = (1, Duration::MAX);
        loop {
            let start = Instant::now();
            lanes.run(
                self.networks.clone(),
                |spec| spec.width as u64,
                |spec, lane| {
                    let (network, examples) = self.draw(spec, lane.device)?;
                    let mut trainer = trainer(network)?;
                    for done in (0..steps).step_by(EPOCH_STEPS) {
                        trainer.set_threads(lane.threads());
                        trainer.steps(&examples, &batches(EPOCH_STEPS.min(steps - done)))?;
                    }
                    Ok(())
                },
            )?;
            let elapsed = start.elapsed();
            shortest = shortest.min(elapsed);
            let wanted = budget.max(10 * shortest);
            if elapsed >= wanted || budget.is_zero() {
                return Ok(elapsed.as_secs_f64() * 1e3 / steps as f64);
            }
            steps = (steps as f64 * (1.5 * wanted.div_duration_f64(elapsed)).clamp(2.0, 100.0)) as usize;
        }
    }

    fn draw(&self, spec: NetworkSpec, device: &Device) -> Result<(Network, Examples)> {
        let graph = spec.graph(SHAPE, self.classes)?;
        let inputs = Tensor::from_vec(normal("inputs", BATCH * SHAPE.size()), (BATCH, 3, 32, 32), device)?;
        let examples =
            Examples::new(&inputs, (0..BATCH).map(|sample| (sample % self.classes) as u32).collect())?;
        // Dense weights of the usual size keep every path alive, where Fixup's zeros would not.
        let mut weights = normal("weights", graph.parameter_count());
        for layer in graph.layers() {
            weights[layer.range()]
                .iter_mut()
                .for_each(|weight| *weight /= (3.0 * layer.fan_in() as f32).sqrt());
        }
        Ok((Network::new(graph, &Tensor::new(weights, device)?)?, examples))
    }
}

fn normal(purpose: &str, count: usize) -> Vec<f32> {
    random::stream(0, purpose, 0).sample_iter(StandardNormal).take(count).collect()
}

fn trainer(network: Network) -> Result<Trainer> {
    Ok(Trainer::new(network, Settings { rate: 1e-4, batch_size: BATCH, ..Settings::default() })?)
}

/// The one batch, over and over.
fn batches(steps: usize) -> Vec<usize> {
    (0..BATCH).cycle().take(steps * BATCH).collect()
}

fn median_ms<T>(device: &Device, budget: Duration, mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut timed = || {
        let start = Instant::now();
        call()?;
        device.synchronize()?;
        anyhow::Ok(start.elapsed())
    };
    timed()?;
    timed()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 3 || start.elapsed() < budget {
        times.push(timed()?);
    }
    times.sort();
    Ok(times[times.len() / 2].as_micros() as f64 / 1e3)
}
