//! Figure 5.

use anyhow::Result;

use super::panels::heat_map;
use super::{Drawing, Study};
use crate::measure::{Metric, Remark};
use crate::plot::{Axis, Column};
use crate::results::Results;
use crate::row::Row;
use crate::sweep::Need;

pub fn heat_maps(study: &mut Study) -> Result<Drawing> {
    let mut results = study.results(&study.settings()?, &[Need::of(Metric::Distance)])?;
    results.iter_mut().for_each(|results| {
        results.table.rows.retain(|row| row.metric != "distance" || !row.layer.is_empty())
    });
    let panel = |results: &Results| {
        let column = |row: &Row| Column {
            label: row.layer.clone(),
            values: results.by_width("distance", &row.layer).iter().map(|point| point.y).collect(),
            on_second_scale: row.remark == Some(Remark::Absolute),
        };
        let mut columns: Vec<Column> = results.layers("distance").into_iter().map(column).collect();
        // Each colour scale gets a block of its own.
        columns.sort_by_key(|column| column.on_second_scale);
        vec![heat_map(results, "layer", columns, Axis::log("‖θ − θ₀‖ / ‖θ₀‖"), Axis::log("‖θ‖, from θ₀ = 0"))]
    };
    let columns = results.iter().map(panel).collect();
    Ok(Drawing {
        results,
        columns,
        caption: "Norms are Frobenius norms of the weights.".into(),
        ..Drawing::default()
    })
}
