//! Counting products and checking them, without asking for any more.
//!
//! By linearity, the sum w of the inputs so far has a known product A·w. A new product A·v must
//! then satisfy w·Av = v·Aw, which tests it against all earlier ones with two inner products.

use std::slice;

use crate::error::{BoxError, Error, Result, finite, require_size};
use crate::operator::SymmetricOperator;
use crate::vector::{Space, Vector, norm};

/// The products of one linear map so far.
pub(crate) struct Ledger<V: Vector> {
    /// The space of the outputs.
    space: Space<V>,
    /// The sum of the normalised inputs, and its product.
    witness: Option<(V, V)>,
    pub products: usize,
    /// The largest ‖Av‖ / ‖v‖: a lower bound on ‖A‖.
    pub gain: f64,
}

impl<V: Vector> Ledger<V> {
    pub fn new(space: Space<V>) -> Result<Self> {
        space.validate()?;
        Ok(Self { space, witness: None, products: 0, gain: 0.0 })
    }

    /// Checks a product's shape and size, and enters it.
    pub fn record(&mut self, input: &V, output: &V) -> Result<()> {
        require_size("the dimension of a product", self.space.dimension, output.dimension())?;
        let output_norm = finite("the norm of a product", norm(output)?)?;
        self.products += 1;
        let weight = norm(input)?.recip();
        if weight.is_finite() {
            self.gain = self.gain.max(output_norm * weight);
            match &mut self.witness {
                Some((inputs, outputs)) => {
                    inputs.add_scaled(weight, input)?;
                    outputs.add_scaled(weight, output)?;
                }
                None => self.witness = Some((input.scaled(weight)?, output.scaled(weight)?)),
            }
        }
        Ok(())
    }

    /// Enters a product of a map that must be its own transpose.
    pub fn record_symmetric(&mut self, input: &V, output: &V) -> Result<()> {
        self.record(input, output)?;
        self.defect(self, input, output)?.map_or(Ok(()), |defect| Err(Error::NotSymmetric { defect }))
    }

    /// How far a recorded product contradicts those of `transpose`, if by more than rounding.
    pub fn defect(&self, transpose: &Self, input: &V, output: &V) -> Result<Option<f64>> {
        let Some((inputs, outputs)) = &transpose.witness else { return Ok(None) };
        // The terms of the witness can cancel; their rounding errors add up regardless.
        let witness_norm = norm(inputs)?.max((transpose.products as f64).sqrt());
        let scale = self.gain.max(transpose.gain) * witness_norm * norm(input)?;
        let difference = (inputs.dot(output)? - outputs.dot(input)?).abs();
        let epsilon = self.space.epsilon.max(transpose.space.epsilon).max(f64::EPSILON);
        Ok((difference > epsilon.sqrt() * scale).then(|| difference / scale))
    }
}

/// An operator's answer to `block`, if it has one product for each vector.
pub(crate) fn received<V>(block: &[V], answer: Result<Vec<V>, BoxError>) -> Result<Vec<V>> {
    let products = answer.map_err(Error::Operator)?;
    require_size("the number of products", block.len(), products.len())?;
    Ok(products)
}

/// A source of checked and counted products of a symmetric map.
pub(crate) trait Products<V> {
    fn apply(&mut self, block: &[V]) -> Result<Vec<V>>;

    fn apply_one(&mut self, vector: &V) -> Result<V> {
        // `apply` has checked that there is one product.
        Ok(self.apply(slice::from_ref(vector))?.swap_remove(0))
    }
}

/// A symmetric operator whose every product is checked and counted.
pub(crate) struct Audited<O: SymmetricOperator> {
    operator: O,
    pub space: Space<O::Vector>,
    pub ledger: Ledger<O::Vector>,
}

impl<O: SymmetricOperator> Audited<O> {
    pub fn new(operator: O) -> Result<Self> {
        let space = operator.space();
        Ok(Self { operator, ledger: Ledger::new(space.clone())?, space })
    }

    /// Visits every column of the matrix with its index, taking `block_size` products at a time.
    pub fn for_each_column(
        &mut self,
        block_size: usize,
        mut visit: impl FnMut(usize, Vec<f64>),
    ) -> Result<()> {
        let indices: Vec<usize> = (0..self.space.dimension).collect();
        for indices in indices.chunks(block_size) {
            let axes = indices.iter().map(|&index| self.space.vector(|i| f64::from(i == index)));
            let axes = axes.collect::<Result<Vec<_>>>()?;
            for (&index, column) in indices.iter().zip(self.apply(&axes)?) {
                visit(index, column.to_host()?);
            }
        }
        Ok(())
    }
}

impl<O: SymmetricOperator> Products<O::Vector> for Audited<O> {
    fn apply(&mut self, block: &[O::Vector]) -> Result<Vec<O::Vector>> {
        let products = received(block, self.operator.apply(block))?;
        for (input, output) in block.iter().zip(&products) {
            self.ledger.record_symmetric(input, output)?;
        }
        Ok(products)
    }
}
