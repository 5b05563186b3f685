//! Timing the inner loops, on the cases that `peer/timings.py` times in PyTorch.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lip_autodiff::{Device, Examples, Loss, Network, Shape, Tensor, random};
use lip_curvature::{Curvature, Matrix, TraceMethod};
use lip_models::NetworkSpec;
use lip_training::{Settings, Trainer};
use rand::Rng;
use rand_distr::StandardNormal;

const BATCH: usize = 128;
const SHAPE: Shape = Shape::new(3, 32, 32);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Job {
    Train,
    Evaluate,
    Lipschitz,
    Hvp,
    Trace,
}

/// `JOB:NETWORK:WIDTH[:CLASSES]`, on 128 random 3×32×32 images.
#[derive(Clone, Debug)]
pub struct Case {
    /// The case as it was written.
    pub text: String,
    job: Job,
    network: NetworkSpec,
    classes: usize,
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (job, name, width, classes) = match text.split(':').collect::<Vec<_>>()[..] {
            [job, name, width] => (job, name, width, "10"),
            [job, name, width, classes] => (job, name, width, classes),
            _ => bail!("write JOB:NETWORK:WIDTH[:CLASSES], as in train:convnet:14"),
        };
        let job = clap::ValueEnum::from_str(job, true)
            .ok()
            .context("the jobs are train, evaluate, lipschitz, hvp and trace")?;
        let classes = classes.parse().unwrap_or(0);
        ensure!(classes > 0, "the number of classes must be a whole number from 1");
        Ok(Self { text: text.into(), job, network: format!("{name}:{width}").parse()?, classes })
    }
}

impl Case {
    /// The median time of one call in milliseconds, over calls that fill `budget`.
    pub fn time(&self, device: &Device, budget: Duration) -> Result<f64> {
        let graph = self.network.graph(SHAPE, self.classes)?;
        let mut stream = random::stream(0, "benchmark", 0);
        let mut normal = |count| (0..count).map(|_| stream.sample(StandardNormal)).collect::<Vec<f32>>();
        let inputs = Tensor::from_vec(normal(BATCH * SHAPE.size()), (BATCH, 3, 32, 32), device)?;
        let examples =
            Examples::new(&inputs, (0..BATCH).map(|sample| (sample % self.classes) as u32).collect())?;
        let direction = Tensor::new(normal(graph.parameter_count()), device)?;
        // Dense weights of the usual size keep every path alive, where Fixup's zeros would not.
        let mut weights = normal(graph.parameter_count());
        for layer in graph.layers() {
            weights[layer.range()]
                .iter_mut()
                .for_each(|weight| *weight /= (3.0 * layer.fan_in() as f32).sqrt());
        }
        let network = Network::new(graph, &Tensor::new(weights, device)?)?;

        let loss = Loss::CrossEntropy;
        let hessian = Curvature::new(&network, &examples, loss, Matrix::Hessian)?;
        match self.job {
            Job::Evaluate => {
                median_ms(device, budget, || Ok(lip_curvature::scores(&network, &examples, loss)?))
            }
            Job::Lipschitz => median_ms(device, budget, || Ok(lip_curvature::lipschitz(&network, &inputs)?)),
            Job::Hvp => median_ms(device, budget, || Ok(hessian.product(&direction)?)),
            Job::Trace => median_ms(device, budget, || Ok(hessian.trace(TraceMethod::Exact, 0)?)),
            Job::Train => {
                let mut trainer = Trainer::new(network, Settings { rate: 1e-4, ..Settings::default() })?;
                let batch: Vec<usize> = (0..BATCH).collect();
                median_ms(device, budget, || Ok(trainer.step(&examples, &batch)?))
            }
        }
    }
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
