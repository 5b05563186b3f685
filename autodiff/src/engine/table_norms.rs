//! Each sample's gradient norm in a table, whose uses are summed before they are squared.
//!
//! Lookups give a sum S with few rows, and a tied output layer gives D = Σ cₚxₚᵀ over the tokens p.
//! The kernels find ‖D‖², and this finds the rest of ‖S + D‖².

use std::collections::BTreeMap;

use crate::Geometry;

/// One sample's uses of one table. Vectors are as the host holds them: `[channel][token]`.
#[derive(Clone, Default)]
pub(super) struct TableUses {
    rows: BTreeMap<usize, Vec<f64>>,
    /// The output layer's x and c.
    output: Option<[Vec<f64>; 2]>,
}

impl TableUses {
    /// A lookup of the rows `ids`, with cotangent `c`.
    pub fn add_lookup(&mut self, geometry: Geometry, ids: impl Iterator<Item = usize>, c: &[f64]) {
        for (token, id) in ids.enumerate().filter(|&(_, id)| id < geometry.output.channels) {
            let row = self.rows.entry(id).or_insert_with(|| vec![0.0; geometry.input.channels]);
            row.iter_mut()
                .zip(c[token..].iter().step_by(geometry.input.pixels()))
                .for_each(|(sum, c)| *sum += c);
        }
    }

    pub fn add_output(&mut self, x: &[f64], c: &[f64]) {
        self.output = Some([x.into(), c.into()]);
    }

    /// ‖S‖² + 2⟨S, D⟩.
    pub fn square(&self, geometry: Geometry) -> f64 {
        let tokens = geometry.input.pixels();
        let dense = |id: usize, channel: usize| {
            let Some([x, c]) = &self.output else { return 0.0 };
            x[channel * tokens..][..tokens].iter().zip(&c[id * tokens..]).map(|(x, c)| x * c).sum()
        };
        let entries =
            self.rows.iter().flat_map(|(&id, row)| row.iter().enumerate().map(move |entry| (id, entry)));
        entries.map(|(id, (channel, sparse))| sparse * (sparse + 2.0 * dense(id, channel))).sum()
    }
}
