//! Each pass, on the device and in float64 on the CPU.

use super::cases::{Case, Draw, uniform};
use super::{Check, FLOAT32_TOLERANCE, relative_error};
use crate::tensors::{convert, to_host};
use crate::{Backend, DType, Device, Examples, Group, Loss, Network, Pass, Result, Tensor};

const FLOAT64_TOLERANCE: f64 = 1e-12;
const GPU_GROUP: usize = 4;

type Compute = fn(&Network, &Examples) -> Result<Vec<f64>>;

const PASSES: [(&str, Compute); 8] = [
    ("outputs", |network, examples| to_host(&network.outputs(examples.inputs())?)),
    ("tangent", |network, examples| to_host(&network.tangent(examples.inputs(), &direction(network)?)?)),
    ("input tangent", |network, examples| {
        by_group(network, examples, |group| group.input_tangent(&rows(group, 0, examples.shape().size())))
    }),
    ("input pullback", |network, examples| {
        by_group(network, examples, |group| group.input_pullback(&rows(group, 0, group.classes())))
    }),
    ("Gram matrices", |network, examples| {
        by_group(network, examples, |group| {
            let cotangents = [0, 1, 2].map(|set| rows(group, set, group.classes()));
            group.input_gram(&cotangents, None)
        })
    }),
    ("gradient", |network, examples| to_host(&network.gradient(examples, Loss::CrossEntropy)?.vector)),
    ("gradient norms", |network, examples| {
        by_group(network, examples, |group| group.gradient_norms(&rows(group, 0, group.classes())))
    }),
    ("Hessian product", |network, examples| {
        to_host(&network.hessian_product(examples, Loss::CrossEntropy, &direction(network)?)?)
    }),
];

pub(super) fn check(case: &Case, device: &Device) -> [Check; PASSES.len()] {
    PASSES.map(|(pass, compute)| {
        Check::new(case.name, pass, FLOAT32_TOLERANCE, || {
            compare(&case.draw()?, compute, DType::F32, device, backend(device))
        })
    })
}

/// The float32 kernels, without the self-test that a GPU's would start.
pub(super) fn backend(device: &Device) -> Backend {
    if device.is_cuda() { Backend::Gpu { batch_size: Some(GPU_GROUP) } } else { Backend::Auto }
}

/// candle's operations on the device, which float64 networks use. The error is that of the worst pass.
pub(super) fn check_float64(case: &Case, device: &Device) -> Check {
    Check::new(case.name, "all passes in float64", FLOAT64_TOLERANCE, || {
        PASSES.into_iter().try_fold(0.0, |worst, (_, compute)| {
            let error =
                compare(&case.draw()?, compute, DType::F64, device, Backend::Candle { batch_size: None })?;
            Ok(std::cmp::max_by(worst, error.abs(), f64::total_cmp))
        })
    })
}

fn compare(draw: &Draw, compute: Compute, dtype: DType, device: &Device, backend: Backend) -> Result<f64> {
    let network =
        Network::with_backend(draw.graph.clone(), &convert(&draw.parameters, dtype, device)?, backend)?;
    relative_error(&compute(&network, &draw.examples)?, &compute(&reference(draw)?, &draw.examples)?)
}

pub(super) fn reference(draw: &Draw) -> Result<Network> {
    Network::new(draw.graph.clone(), &draw.parameters.to_dtype(DType::F64)?)
}

pub(super) fn direction(network: &Network) -> Result<Tensor> {
    Ok(Tensor::from_iter(uniform("direction", network.graph().parameter_count()), &Device::Cpu)?)
}

fn by_group(
    network: &Network,
    examples: &Examples,
    visit: impl Fn(&mut dyn Group) -> Result<Vec<f64>> + Sync,
) -> Result<Vec<f64>> {
    Ok(network.run(Pass::over(examples.inputs()), visit)?.values)
}

/// A row for each sample that is the same in any grouping.
pub(super) fn rows(group: &dyn Group, set: usize, width: usize) -> Vec<f64> {
    group.map_rows(|sample, _| uniform(&format!("row {set} {sample}"), width).map(f64::from))
}
