//! Maps values to fractions of an axis or a colour bar.

use super::figure::Axis;

/// Values are clamped to this size, and on a log scale to its inverse, so that ranges cannot overflow.
const LARGEST: f64 = 1e290;
/// A range narrower than this share of its values is drawn as a constant.
const RESOLUTION: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Scale {
    pub log: bool,
    /// Whether every fitted value is a whole number.
    pub whole: bool,
    /// The largest fitted value.
    pub largest: f64,
    /// The ends, as decimal logarithms on a log scale.
    pub ends: (f64, f64),
}

impl Axis {
    /// Whether `value` has a place on this axis.
    pub(super) fn admits(&self, value: f64) -> bool {
        has_place(value, self.log)
    }
}

impl Scale {
    /// Spans `values`, with the share `padding` to spare at each end; `None` if the axis admits none of them.
    pub fn fit(axis: &Axis, values: impl IntoIterator<Item = f64>, padding: f64) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().filter(|&value| axis.admits(value)).collect();
        values.first()?;
        values.extend(axis.include.iter().filter(|&&value| axis.admits(value)));
        let (smallest, largest) =
            (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        let (mut low, mut high) = (transform(smallest, axis.log), transform(largest, axis.log));
        let magnitude = if axis.log { 1.0 } else { low.abs().max(high.abs()) };
        if magnitude < 1.0 / LARGEST {
            (low, high) = (0.0, 1.0);
        } else if high - low < RESOLUTION * magnitude {
            let reach = magnitude / 3.0;
            (low, high) = (low - reach, high + reach);
        }
        let spare = padding * (high - low);
        let whole = values.iter().all(|value| value.fract() == 0.0);
        Some(Self { log: axis.log, whole, largest, ends: (low - spare, high + spare) })
    }

    /// How far along the scale `value` lies: 0 at the low end and 1 at the high one.
    pub fn fraction(&self, value: f64) -> Option<f64> {
        let (low, high) = self.ends;
        has_place(value, self.log).then(|| (transform(value, self.log) - low) / (high - low))
    }
}

fn has_place(value: f64, log: bool) -> bool {
    value.is_finite() && (!log || value > 0.0)
}

fn transform(value: f64, log: bool) -> f64 {
    if log { value.clamp(1.0 / LARGEST, LARGEST).log10() } else { value.clamp(-LARGEST, LARGEST) }
}
