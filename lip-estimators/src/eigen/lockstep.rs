//! Many independent eigenproblems that share each pass over the data.

use super::{Eigenpairs, Eigenvalue, Method};
use crate::audit::{Ledger, received};
use crate::error::{BoxError, Result};
use crate::options::IterationOptions;
use crate::vector::{Space, Vector};

/// The largest eigenvalue of each of `count` positive semi-definite operators on `space`.
///
/// `apply` maps one vector for each problem to one product for each problem. It is called until the
/// slowest has stopped; a problem that has stopped sends zeros and ignores its product. Each result is
/// exactly what that problem gives alone, whatever its neighbours are.
///
/// ```
/// use lip_estimators::nalgebra::{DMatrix, DVector};
/// use lip_estimators::{IterationOptions, Method, Space, largest_in_lockstep};
///
/// let grams = [DMatrix::from_element(4, 4, 1.0), DMatrix::from_element(4, 4, 2.0)];
/// let apply = |vectors: &[DVector<f64>]| Ok(grams.iter().zip(vectors).map(|(g, v)| g * v).collect());
/// let tops = largest_in_lockstep(2, &Space::host(4), Method::Lanczos, &IterationOptions::default(), apply)?;
/// assert!((tops[0].pair.value - 4.0).abs() < 1e-12 && (tops[1].pair.value - 8.0).abs() < 1e-12);
/// # Ok::<(), lip_estimators::Error>(())
/// ```
pub fn largest_in_lockstep<V: Vector>(
    count: usize,
    space: &Space<V>,
    method: Method,
    options: &IterationOptions,
    mut apply: impl FnMut(&[V]) -> Result<Vec<V>, BoxError>,
) -> Result<Vec<Eigenvalue<V>>> {
    let start = |_| Ok((Ledger::new(space.clone())?, method.start(space, options)?, None));
    let mut problems = (0..count).map(start).collect::<Result<Vec<_>>>()?;
    while problems.iter().any(|(.., result)| result.is_none()) {
        let requests = problems.iter().map(|(_, iteration, result)| match result {
            None => Ok(iteration.request()[0].scaled(1.0)?),
            Some(_) => space.vector(|_| 0.0),
        });
        let requests = requests.collect::<Result<Vec<_>>>()?;
        let exchanges = requests.iter().zip(received(&requests, apply(&requests))?);
        for ((ledger, iteration, result), (request, product)) in problems.iter_mut().zip(exchanges) {
            if result.is_none() {
                ledger.record_symmetric(request, &product)?;
                *result = iteration.advance(vec![product])?.map(Eigenpairs::into_single);
            }
        }
    }
    Ok(problems.into_iter().filter_map(|(.., result)| result).collect())
}
