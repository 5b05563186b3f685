//! Launching the kernels of a normalisation's factors and biases.

use super::layout::{QUAD, quads};
use super::queue::{Memory, Queue};
use super::{Buffer, GpuKernels, Gradient, Scratch, filled, sums};
use crate::kernels::{Scaling, Sink};
use crate::{Result, Shape};

/// The kernels' `Scaling`.
fn scaling_words(Scaling { plan: layer, frozen, is_value }: &Scaling<'_, GpuKernels>) -> Result<[u64; 4]> {
    let frozen = frozen.map_or(Ok(0), |frozen| filled(frozen)?.first(layer.packed_count()))?;
    Ok([frozen, (layer.units() / QUAD) as u64, layer.geometry.output.pixels() as u64, (*is_value).into()])
}

pub(super) fn apply(
    kernels: &GpuKernels,
    scaling: &Scaling<'_, GpuKernels>,
    weights: &Option<Memory>,
    x: &Buffer,
    sink: Sink<'_, Buffer>,
) -> Result<()> {
    let (rows, shape) = (x.rows, scaling.plan.geometry.output);
    let (sink, scaling_words) = (kernels.sink_words(sink, rows, shape)?, scaling_words(scaling)?);
    let sources = [x.holding(rows, shape)?, filled(weights)?.first(scaling.plan.packed_count())?];
    // SAFETY: a `Scale` on `rows` samples, with weights of the layer's packed size.
    unsafe { kernels.queue.launch("scale", rows * quads(shape), &[&sink, &sources, &scaling_words]) }
}

/// Each sample's gradient of the packed factors and of the biases, with the floats that one sample has of each.
fn gradients(
    queue: &Queue,
    scaling: &Scaling<'_, GpuKernels>,
    [x, c]: [&Buffer; 2],
    scratch: &mut Option<Memory>,
) -> Result<[(Memory, usize); 2]> {
    let (layer, rows, shape) = (scaling.plan, c.rows, scaling.plan.geometry.output);
    let (both, split) = (queue.reserve(scratch, rows * layer.packed_count())?, rows * layer.weight_count());
    let (factors, biases) = (both.part(0, split)?, both.part(split, rows * layer.units())?);
    let addresses = [
        factors.first(split)?,
        biases.first(biases.count())?,
        x.holding(rows, shape)?,
        c.holding(rows, shape)?,
    ];
    // SAFETY: a `ScaleGradients` on `rows` samples, with a quad and a float for each of their channels.
    unsafe { queue.launch("scale_gradients", biases.count(), &[&addresses, &scaling_words(scaling)?])? };
    Ok([(factors, layer.weight_count()), (biases, layer.units())])
}

pub(super) fn add_gradient(
    queue: &Queue,
    scaling: &Scaling<'_, GpuKernels>,
    [x, c]: [&Buffer; 2],
    sum: &mut Gradient,
    scratch: &mut Scratch,
) -> Result<()> {
    let add = std::mem::replace(&mut sum.written, true);
    let (sum, mut start) = (queue.reserve(&mut sum.memory, scaling.plan.packed_count())?, 0);
    for (gradients, size) in gradients(queue, scaling, [x, c], &mut scratch.sums)? {
        sums::fold(queue, &gradients, [c.rows, size], &sum.part(start, size)?, add, &mut scratch.folds)?;
        start += size;
    }
    Ok(())
}

pub(super) fn gradient_norms(
    queue: &Queue,
    scaling: &Scaling<'_, GpuKernels>,
    [x, c]: [&Buffer; 2],
    scratch: &mut Scratch,
) -> Result<Vec<[f64; 2]>> {
    let [factors, biases] = gradients(queue, scaling, [x, c], &mut scratch.sums)?.map(|(gradients, size)| {
        sums::gram(queue, &[Buffer { memory: Some(gradients), rows: c.rows }], Shape::new(size, 1, 1), c.rows)
    });
    Ok(factors?.into_iter().zip(biases?).map(Into::into).collect())
}
