//! How many random probes to draw, and when the coordinate axes are cheaper.

use serde::{Deserialize, Serialize};

use crate::audit::{Audited, Products};
use crate::error::{Result, require_at_least, require_positive};
use crate::mean::require_confidence;
use crate::operator::SymmetricOperator;
use crate::random::{Probe, Random};
use crate::stop::Stop;

/// Fewer probes than this underestimate their own spread too often to stop on.
pub(crate) const MIN_PROBES: usize = 30;

/// Options for the trace and the diagonal.
///
/// Whenever the budget covers the dimension, the answer either reaches `relative_error` or is exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SamplingOptions {
    /// Stop once the standard error is this fraction of the estimate, though not before 30 independent
    /// probes. `None` spends the whole budget. Default 0.01.
    pub relative_error: Option<f64>,
    /// The most products to take. Default 1,000.
    pub max_products: usize,
    /// The level of the trace's confidence interval. Default 0.95.
    pub confidence: f64,
    /// The distribution of the independent probes. Default Rademacher.
    pub probe: Probe,
    /// The most vectors handed to the operator at once. Default 4.
    pub block_size: usize,
    /// The highest rank that Hutch++ and XTrace deflate. They hold twice as many vectors. Default 50.
    pub max_rank: usize,
    /// The seed of the probes. Default 0.
    pub seed: u64,
}

impl Default for SamplingOptions {
    fn default() -> Self {
        Self {
            relative_error: Some(0.01),
            max_products: 1000,
            confidence: 0.95,
            probe: Probe::Rademacher,
            block_size: 4,
            max_rank: 50,
            seed: 0,
        }
    }
}

impl SamplingOptions {
    /// Spend this many products, unless fewer give the exact answer.
    pub fn fixed(products: usize) -> Self {
        Self { relative_error: None, max_products: products, ..Self::default() }
    }

    /// The defaults, with this relative standard error.
    pub fn with_relative_error(relative_error: f64) -> Self {
        Self { relative_error: Some(relative_error), ..Self::default() }
    }

    pub(crate) fn is_met(&self, value: f64, std_error: f64) -> bool {
        self.relative_error.is_some_and(|relative| std_error <= relative * value.abs())
    }

    fn validate(&self, dimension: usize) -> Result<()> {
        self.relative_error.map_or(Ok(()), |relative| require_positive("relative_error", relative))?;
        // An error takes two probes to estimate.
        require_at_least("max_products", self.max_products, dimension.min(2))?;
        require_at_least("block_size", self.block_size, 1)?;
        require_confidence(self.confidence)
    }
}

/// An estimate that independent probes improve.
pub(crate) trait Estimate<V> {
    /// Turns a random vector into the probe to multiply.
    fn prepare(&self, _probe: &mut V) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, probe: &V, product: &V) -> Result<()>;

    /// The estimate, or its norm, and the standard error of that.
    fn value_and_error(&self) -> (f64, f64);
}

/// An operator, a stream of probes, and the products that may be spent on them.
pub(crate) struct Sampler<O: SymmetricOperator> {
    pub operator: Audited<O>,
    pub options: SamplingOptions,
    pub random: Random,
    /// Zero if the exact answer is the better buy.
    pub budget: usize,
}

impl<O: SymmetricOperator> Sampler<O> {
    pub fn new(operator: O, options: &SamplingOptions) -> Result<Self> {
        let operator = Audited::new(operator)?;
        let dimension = operator.space.dimension;
        options.validate(dimension)?;
        // Where the exact answer is affordable, probes may spend only what it leaves, and no more than it costs.
        let budget = match options.max_products.checked_sub(dimension).map(|spare| spare.min(dimension)) {
            None => options.max_products,
            Some(spare) if options.relative_error.is_some() && spare >= 3 * MIN_PROBES => spare,
            Some(_) => 0,
        };
        Ok(Self { operator, options: *options, random: Random::new(options.seed), budget })
    }

    pub fn products(&self) -> usize {
        self.operator.ledger.products
    }

    /// Feeds probes to `estimate` until it is accurate enough or the budget is spent.
    /// Returns `None` if the exact answer should be computed instead.
    pub fn refine(&mut self, estimate: &mut impl Estimate<O::Vector>) -> Result<Option<Stop>> {
        let earliest_stop = self.products() + MIN_PROBES;
        while self.products() < self.budget {
            let limit =
                if self.products() < earliest_stop { earliest_stop.min(self.budget) } else { self.budget };
            let count = self.options.block_size.min(limit - self.products());
            let mut probes = self.random.block(&self.operator.space, self.options.probe, count)?;
            probes.iter_mut().try_for_each(|probe| estimate.prepare(probe))?;
            for (probe, product) in probes.iter().zip(self.operator.apply(&probes)?) {
                estimate.add(probe, &product)?;
            }
            let (value, std_error) = estimate.value_and_error();
            if self.products() >= earliest_stop && self.options.is_met(value, std_error) {
                return Ok(Some(Stop::Converged));
            }
        }
        Ok((self.options.max_products < self.operator.space.dimension).then_some(Stop::Budget))
    }

    /// The diagonal, from one product for each entry.
    pub fn exact_diagonal(&mut self) -> Result<Vec<f64>> {
        let mut diagonal = Vec::new();
        self.operator
            .for_each_column(self.options.block_size, |index, column| diagonal.push(column[index]))?;
        Ok(diagonal)
    }
}
