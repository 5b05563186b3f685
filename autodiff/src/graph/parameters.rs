//! Named views of the flat parameter vector.

use std::collections::HashMap;
use std::ops::Range;

use super::Graph;
use crate::{Error, Result, Tensor, VarBuilder};

/// One tensor within the flat vector.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// PyTorch's name, such as `layer1.conv.weight`.
    pub name: String,
    /// PyTorch's shape.
    pub dims: Vec<usize>,
    /// Where it lies in the flat vector.
    pub range: Range<usize>,
}

impl Graph {
    /// The parameters, in the order of the flat vector.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The length of the flat vector.
    pub fn parameter_count(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.range.end)
    }

    /// Joins named tensors into a flat vector. The names and shapes must be exactly the graph's.
    pub fn flatten(&self, named: &HashMap<String, Tensor>) -> Result<Tensor> {
        let flat = self.join(|Parameter { name, dims, .. }| {
            let tensor = named.get(name).ok_or_else(|| Error::MissingParameter(name.clone()))?;
            Error::check_dimensions(name, dims, tensor.dims())?;
            Ok(tensor.clone())
        })?;
        let unknown = named.keys().filter(|&name| self.parameters.iter().all(|known| known.name != *name));
        unknown.min().map_or(Ok(flat), |name| Err(Error::UnknownParameter(name.clone())))
    }

    /// Reads the graph's parameters from a candle `VarBuilder` into a flat vector.
    pub fn flatten_from(&self, source: &VarBuilder) -> Result<Tensor> {
        self.join(|parameter| Ok(source.get(parameter.dims.as_slice(), &parameter.name)?))
    }

    /// Splits a flat vector (parameters, a gradient or a direction) into named views.
    pub fn unflatten(&self, flat: &Tensor) -> Result<HashMap<String, Tensor>> {
        self.check_flat("the flat vector", flat)?;
        let view = |Parameter { name, dims, range }: &Parameter| {
            Ok((name.clone(), flat.narrow(0, range.start, range.len())?.reshape(dims.as_slice())?))
        };
        self.parameters.iter().map(view).collect()
    }

    /// Checks that `flat` is a vector in this graph's parameter space. The error calls it `what`.
    pub fn check_flat(&self, what: &str, flat: &Tensor) -> Result<()> {
        Error::check_dimensions(what, &[self.parameter_count()], flat.dims())
    }

    fn join(&self, find: impl Fn(&Parameter) -> Result<Tensor>) -> Result<Tensor> {
        let pieces = self.parameters.iter().map(|parameter| Ok(find(parameter)?.detach().flatten_all()?));
        Ok(Tensor::cat(&pieces.collect::<Result<Vec<_>>>()?, 0)?)
    }
}
