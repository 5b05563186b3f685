//! The traces that take matrix products: Hutchinson's, and that of a Hessian whose diagonal is not G's.

use lip_autodiff::tensors;
use lip_estimators::{BoxError, RunningMean, SamplingOptions, Stop, SymmetricOperator};

use super::{Trace, TraceMethod};
use crate::{Curvature, Error, Estimate, FlatVector, Matrix, Result, Tensor};

/// The most products for an exact trace, and for one that is to reach a given error.
const MOST_PRODUCTS: usize = 20_000;
/// Up to this many classes, tr G costs less than the fewest products that can stop an estimate.
const MOST_CLASSES_FOR_EXACT: usize = 100;

impl Curvature<'_> {
    pub(super) fn hutchinson(&self, probes: usize, seed: u64) -> Result<Trace> {
        let options = SamplingOptions { seed, ..SamplingOptions::fixed(probes) };
        Ok(self.probe(|vector| self.product(vector), 0.0, &options)?.0)
    }

    /// The trace of the Hessian of a network that is not piecewise linear.
    pub(super) fn curved(&self, method: TraceMethod, seed: u64) -> Result<Trace> {
        let (dimension, limit) = (self.dimension(), MOST_PRODUCTS);
        let (mut options, mut first) =
            (SamplingOptions { seed, ..SamplingOptions::fixed(limit) }, TraceMethod::Exact);
        match method {
            TraceMethod::Sampled { .. } => {
                return Err(Error::NotPiecewiseLinear("the sampled trace of the Hessian"));
            }
            TraceMethod::Exact if dimension > limit => return Err(Error::TooLarge { dimension, limit }),
            TraceMethod::Exact => {}
            TraceMethod::Corrected { probes } | TraceMethod::Hutchinson { probes } => {
                options.max_products = probes
            }
            TraceMethod::Auto { relative_error } => {
                options.relative_error = Some(relative_error);
                if self.network.graph().output_count() > MOST_CLASSES_FOR_EXACT {
                    // The two errors add as squares: 0.3² + 0.95² < 1.
                    first = TraceMethod::Auto { relative_error: 0.3 * relative_error };
                    options.relative_error = Some(0.95 * relative_error);
                }
            }
        }
        let known = Self { matrix: Matrix::GaussNewton, ..self.clone() }.trace(first, seed)?;
        let (mut trace, products) =
            self.probe(|vector| self.residual_product(vector), known.total.value, &options)?;
        for ((_, rest), (_, known)) in trace.layers.iter_mut().zip(&known.layers) {
            rest.value += known.value;
        }
        let method =
            if method == TraceMethod::Exact { method } else { TraceMethod::Corrected { probes: products } };
        Ok(Trace { method, ..trace.with_errors_of(&known) })
    }

    /// The mean of zᵀAz over random signs z, and the number of products. `offset` is added to the total alone, so
    /// that a relative error is relative to their sum.
    fn probe(
        &self,
        product: impl Fn(&Tensor) -> Result<Tensor>,
        offset: f64,
        options: &SamplingOptions,
    ) -> Result<(Trace, usize)> {
        // Each probe's zᵀAz also splits by layer, without bias. Unit vectors, which give the exact trace, come last.
        let mut signs = vec![RunningMean::default(); self.layers.len()];
        let mut units = vec![0.0; self.layers.len()];
        let mut record = |FlatVector(probe): &FlatVector| -> Result<FlatVector, BoxError> {
            let (mut product, mut start, is_unit) = (product(probe)?, 0, tensors::dot(probe, probe)? == 1.0);
            for (index, len) in self.layers.iter().map(|layer| layer.range().len()).enumerate() {
                let form = tensors::dot(&probe.narrow(0, start, len)?, &product.narrow(0, start, len)?)?;
                if is_unit {
                    units[index] += form
                } else {
                    signs[index].push(form)
                }
                start += len;
            }
            tensors::scale_and_add(&mut product, 1.0, offset / self.dimension() as f64, probe)?;
            Ok(FlatVector(product))
        };
        let operator = lip_estimators::from_fn(self.space(), |block| block.iter().map(&mut record).collect());
        let found = lip_estimators::hutchinson(operator, options)?;
        let layers = self.layers.iter().zip(signs).zip(units).map(|((layer, signs), exact)| {
            let estimate = match found.stop {
                Stop::Exact => Estimate { value: exact, std_error: 0.0 },
                _ => Estimate {
                    value: signs.mean().unwrap_or(0.0),
                    std_error: signs.std_error().unwrap_or(0.0),
                },
            };
            (layer.name.clone(), estimate)
        });
        let (total, method) = (
            Estimate { value: found.value, std_error: found.std_error },
            TraceMethod::Hutchinson { probes: options.max_products },
        );
        Ok((
            Trace {
                total,
                layers: layers.collect(),
                method,
                per_sample: None,
                per_sample_by_layer: Vec::new(),
            },
            found.products,
        ))
    }
}
