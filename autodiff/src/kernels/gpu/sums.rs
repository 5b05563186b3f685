//! Reductions on the device. Only their results come back to the host.

use super::Buffer;
use super::layout::{Layer, QUAD, geometry_words, quads};
use super::queue::{Memory, Queue};
use crate::{DType, Result, Shape};

/// The rows that one thread sums in one round of [`fold`].
const FOLD: usize = 64;
/// Enough threads to fill a GPU.
const THREADS: usize = 1 << 20;
const MOST_PARTS: usize = 256;

/// Sums the rows of a rows×channels matrix into `to`, in rounds, so that no thread has a long sum.
pub(super) fn fold(
    queue: &Queue,
    from: &Memory,
    [mut rows, channels]: [usize; 2],
    to: &Memory,
    add: bool,
    scratch: &mut Option<Memory>,
) -> Result<()> {
    // The rounds' results shrink so fast that all fit in twice the first.
    let scratch = queue.reserve(scratch, 2 * rows.div_ceil(FOLD) * channels)?;
    let (mut from, mut used) = (from.clone(), 0);
    loop {
        let parts = rows.div_ceil(FOLD).max(1);
        let (is_last, count) = (parts == 1, parts * channels);
        let result = if is_last { to.clone() } else { scratch.part(used, count)? };
        let addresses = [from.first(rows * channels)?, result.first(count)?];
        let sizes = [rows, parts, channels / QUAD, (add && is_last).into()].map(|size| size as u64);
        // SAFETY: a `Fold`, from `rows` rows to `parts` rows that lie apart from them.
        unsafe { queue.launch("fold", count / QUAD, &[&addresses, &sizes])? };
        if is_last {
            return Ok(());
        }
        (from, rows, used) = (result, parts, used + count);
    }
}

pub(super) fn gram(queue: &Queue, buffers: &[Buffer], shape: Shape, rows: usize) -> Result<Vec<f64>> {
    let order = buffers.len();
    if order == 0 {
        return Ok(Vec::new());
    }
    let addresses = buffers.iter().map(|buffer| Ok(buffer.holding(rows, shape)? as i64));
    let table = queue.upload(addresses.collect::<Result<_>>()?)?;
    let words = [table.first(order)?, order as u64, quads(shape) as u64];
    // SAFETY: the rest of a `Gram`. The table has `order` buffers of `rows` samples.
    unsafe { in_parts(queue, "gram", rows * order * order, quads(shape), &words) }
}

pub(super) fn gradient_norms(
    queue: &Queue,
    layer: &Layer,
    x: &Buffer,
    c: &Buffer,
    rows: usize,
) -> Result<Vec<[f64; 2]>> {
    let geometry = layer.geometry;
    let mut words = vec![x.holding(rows, geometry.input)?, c.holding(rows, geometry.output)?];
    words.extend(geometry_words(geometry));
    // SAFETY: the rest of a `Norms`, whose buffers hold `rows` samples of the geometry's shapes.
    let norms = |kernel, terms| unsafe { in_parts(queue, kernel, rows, terms, &words) };
    let weights = norms("weight_norms", layer.weight_count() / (QUAD * QUAD))?;
    let biases = norms("bias_norms", layer.units() / QUAD)?;
    Ok(weights.into_iter().zip(biases).map(Into::into).collect())
}

/// Finds `items` sums of `terms` terms each, with a kernel that fills a `Parts`.
///
/// # Safety
/// `rest` must be the kernel's arguments after its `Parts`, and cover that many items.
unsafe fn in_parts(
    queue: &Queue,
    kernel: &'static str,
    items: usize,
    terms: usize,
    rest: &[u64],
) -> Result<Vec<f64>> {
    let parts = (THREADS / items.max(1)).min(terms).clamp(1, MOST_PARTS);
    let (partial, sums) = (queue.zeros(items * parts, DType::F64)?, queue.zeros(items, DType::F64)?);
    let words = [partial.first(items * parts)?, items as u64, parts as u64];
    // SAFETY: the caller's promise. Then an `AddParts`, with a sum for each item.
    unsafe {
        queue.launch(kernel, items * parts, &[&words, rest])?;
        queue.launch("add_parts", items, &[&words, &[sums.first(items)?]])?;
    }
    queue.download(sums)
}
