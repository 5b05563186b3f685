//! Minimum-norm regression on Gaussian features, beside its exact risk and the Marchenko–Pastur law.

use anyhow::{Result, ensure};
use lip_autodiff::Loss;
use lip_models::classical::{GaussianRegression, MarchenkoPastur, Risk, gaussian_singular_values};
use rayon::prelude::*;

use super::{guide, lines, multiples};
use crate::figures::panels::{from_zero, key, series};
use crate::figures::{Drawing, Study, labels};
use crate::overrides::FitSetting;
use crate::plot::{Axis, Lines, Panel, Point, Series, Style};
use crate::preset::Preset;
use crate::row::Row;
use crate::store;
use crate::table::Table;

/// The feature counts, as multiples of n. The last is the dimension of x.
const GRID: [f64; 23] = [
    0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0, 1.05, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0,
    2.5, 3.0, 4.0,
];
/// Each trial holds an n×4n matrix, which is 3 GB at this n.
const MOST_SAMPLES: usize = 10_000;
const NOISE_VARIANCE: f64 = 0.04;
/// Each β has norm 1, and its jth entry is proportional to j to this power.
const SIGNALS: [(&str, &str, f64); 2] =
    [("decaying", "Strongest features first: β ∝ 1/j", -1.0), ("equal", "Equally strong features", 0.0)];
/// The values of p/n whose spectra are drawn.
const SPECTRA: [f64; 3] = [0.25, 1.0, 4.0];
/// Singular values vary little between training sets, so at most this many give them.
const SPECTRUM_TRIALS: usize = 100;
const BINS_PER_UNIT: f64 = 10.0;
const DENSITY: &str = "singular_value_density";
const SMALLEST: &str = "smallest_singular_value";

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let (overrides, out) = (&study.arguments.overrides, &study.arguments.venue.out);
    let (train_size, trials) = match study.arguments.preset {
        Preset::Smoke => (20, 50),
        Preset::Quick => (100, 2000),
        Preset::Paper => (400, 4000),
    };
    let setting =
        overrides.apply_to_fits(FitSetting { train_size, seeds: vec![0], ..FitSetting::default() })?;
    let (samples, trials) = (setting.train_size, overrides.trials.unwrap_or(trials) as usize);
    ensure!(
        (1..=MOST_SAMPLES).contains(&samples),
        "the training set's size must be from 1 to {MOST_SAMPLES}"
    );
    let dimension = multiples(samples, &GRID).pop().unwrap_or(samples);
    let counts = setting.widths_or(multiples(samples, &GRID));
    ensure!(counts.iter().all(|&count| count <= dimension), "a width must be at most 4n = {dimension}");
    let table = |dataset: &str, rows| Table {
        network: "linear".into(),
        architecture: "linear".into(),
        dataset: dataset.into(),
        noise: None,
        loss: Loss::Squared,
        train_count: samples,
        training: None,
        rows,
    };

    let mut drawing = Drawing::default();
    for (name, title, power) in SIGNALS {
        let weights = (1..=dimension).map(|index| (index as f64).powf(power));
        let norm = weights.clone().map(|weight| weight * weight).sum::<f64>().sqrt();
        let coefficients = weights.map(|weight| weight / norm).collect();
        let model = GaussianRegression { coefficients, noise_variance: NOISE_VARIANCE, samples };
        let mut rows = Vec::new();
        for &seed in &setting.seeds {
            let request = (&model, &counts, trials, seed);
            rows.extend(store::remembered_fit(out, "linear", &request, || {
                simulate(&model, &counts, trials, seed)
            })?);
        }
        for width in 1..=dimension {
            let blank = Row { width, ..Row::default() };
            rows.extend(risk_rows(&blank, "exact_", model.exact_risk(width)));
        }
        let table = table(&format!("gaussian-{name}"), rows);
        drawing.columns.push(risk_panels(title, &table));
        drawing.tables.push(table);
    }
    let (mut rows, spectrum_trials) = (Vec::new(), trials.min(SPECTRUM_TRIALS));
    for &seed in &setting.seeds {
        let request = (samples, &counts, SPECTRA, BINS_PER_UNIT, spectrum_trials, seed);
        rows.extend(store::remembered_fit(out, "spectra", &request, || {
            spectra(samples, &counts, spectrum_trials, seed)
        })?);
    }
    let table = table("gaussian", rows);
    drawing.columns.push(spectrum_panels(&table));
    drawing.tables.push(table);
    drawing.caption = format!(
        "Gaussian data: y = ⟨β, x⟩ + σε in {dimension} dimensions, ‖β‖ = 1, σ² = {NOISE_VARIANCE}. Minimum-norm least \
         squares on the first p features, over {trials} training sets of n = {samples} ({spectrum_trials} for the singular \
         values), {}. The exact risk is infinite within 1 of p = n, and means near there have heavy tails.",
        labels::seeds(&setting.seeds)
    );
    Ok(drawing)
}

fn simulate(model: &GaussianRegression, counts: &[usize], trials: usize, seed: u64) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (&count, estimate) in counts.iter().zip(model.simulate(counts, trials, seed)?) {
        let [total, parts @ ..] = risk_rows(&Row::blank(count, seed), "", Some(estimate.risk));
        rows.push(Row { std_error: Some(estimate.std_error), ..total });
        rows.extend(parts);
    }
    Ok(rows)
}

fn risk_rows(blank: &Row, prefix: &str, risk: Option<Risk>) -> [Row; 4] {
    let row = |name: &str, part: fn(Risk) -> f64| Row {
        metric: format!("{prefix}{name}"),
        value: risk.map(part),
        ..blank.clone()
    };
    [
        row("risk", |risk| risk.total),
        row("squared_bias", |risk| risk.squared_bias),
        row("variance", |risk| risk.variance),
        row("noise", |risk| risk.noise),
    ]
}

/// The mean smallest singular value at each count, and histograms whose `layer` is the middle of a bin.
fn spectra(samples: usize, counts: &[usize], trials: usize, seed: u64) -> Result<Vec<Row>> {
    let draw = |count| -> lip_models::Result<Vec<Vec<f64>>> {
        (0..trials as u64)
            .into_par_iter()
            .map(|trial| gaussian_singular_values(samples, count, seed, trial))
            .collect()
    };
    let mut rows = Vec::new();
    for &count in counts {
        let sum: f64 = draw(count)?.iter().filter_map(|values| values.last()).sum();
        rows.push(Row::blank(count, seed).with(SMALLEST, sum / trials as f64));
    }
    for count in multiples(samples, &SPECTRA) {
        let bins: Vec<usize> =
            draw(count)?.concat().iter().map(|value| (value * BINS_PER_UNIT) as usize).collect();
        for bin in bins.iter().copied().min().unwrap_or(0)..=bins.iter().copied().max().unwrap_or(0) {
            let share = bins.iter().filter(|&&other| other == bin).count() as f64 / bins.len() as f64;
            let layer = ((bin as f64 + 0.5) / BINS_PER_UNIT).to_string();
            rows.push(Row { layer, ..Row::blank(count, seed).with(DENSITY, share * BINS_PER_UNIT) });
        }
    }
    Ok(rows)
}

fn against_features(title: &str, table: &Table, y: Axis, series: Vec<Series>) -> Panel {
    let markers = vec![guide(table.train_count, "p = n")];
    lines(title, Axis::linear("features p"), y, Lines { series, markers, ..Lines::default() })
}

fn risk_panels(title: &str, table: &Table) -> Vec<Panel> {
    let panel = |y: &str, parts: &[(&str, &str, usize)]| {
        let mut curves = vec![key("exact", Style::Solid), key("simulated", Style::Markers)];
        for &(metric, label, colour) in parts {
            curves.push(series(label, colour, Style::Solid, table.curve(&format!("exact_{metric}"))));
            if metric != "noise" {
                curves.push(series("", colour, Style::Markers, table.curve(metric)));
            }
        }
        against_features(title, table, Axis::log(y), curves)
    };
    vec![
        panel("risk", &[("risk", "", 0)]),
        panel(
            "parts of the risk",
            &[("squared_bias", "bias²", 1), ("variance", "variance", 2), ("noise", "noise", 3)],
        ),
    ]
}

fn spectrum_panels(table: &Table) -> Vec<Panel> {
    const STEPS: usize = 200;
    let law = |count: usize| MarchenkoPastur { ratio: count as f64 / table.train_count as f64 };
    let keys = vec![key("Marchenko–Pastur", Style::Solid), key("simulated", Style::Markers)];

    let measured = table.curve(SMALLEST);
    let most = measured.last().map_or(0, |point| point.x as usize);
    let edge = (1..=most).map(|count| Point::new(count as f64, law(count).edges().0.sqrt())).collect();
    let curves = [series("", 0, Style::Solid, edge), series("", 0, Style::Markers, measured)];
    let (title, y) = ("The peak's cause", from_zero("smallest singular value of X/√n"));
    let smallest = against_features(title, table, y, keys.iter().cloned().chain(curves).collect());

    let mut curves = keys;
    for (colour, count) in multiples(table.train_count, &SPECTRA).into_iter().enumerate() {
        let (low, high) = law(count).edges();
        // A singular value s has the density 2s·ρ(s²). At s = 0 that is 0·∞, so the curve starts just inside.
        let point = |step: usize| {
            let value = (low.sqrt() + (high.sqrt() - low.sqrt()) * step as f64 / STEPS as f64).max(1e-6);
            Point::new(value, 2.0 * value * law(count).density(value * value))
        };
        curves.push(series(&format!("p = {count}"), colour, Style::Solid, (0..=STEPS).map(point).collect()));
        let bins = table.rows.iter().filter(|row| row.metric == DENSITY && row.width == count);
        let bins = bins.filter_map(|row| Some(Point::new(row.layer.parse().ok()?, row.value?)));
        curves.push(series("", colour, Style::Markers, bins.collect()));
    }
    let (x, content) = (Axis::linear("singular value of X/√n"), Lines { series: curves, ..Lines::default() });
    vec![smallest, lines("The spectrum", x, from_zero("density"), content)]
}
