//! Belkin's network with one hidden layer, trained from scratch and with weight reuse.

use anyhow::{Result, ensure};
use lip_autodiff::Loss;
use lip_models::{Architecture, Init};
use lip_training::{DataSet, Settings, Source};

use super::{SQUARED_LOSS, guide, lines, multiples};
use crate::data::{DataSpec, Split, value_range};
use crate::figures::panels::{from_zero, series};
use crate::figures::{Drawing, Study, labels};
use crate::measure::Metric;
use crate::plot::{Axis, Lines, Panel, Style};
use crate::preset::Preset;
use crate::results::Results;
use crate::setting::Setting;
use crate::sweep::Need;

const NEEDS: [Need; 4] = [
    Need::of(Metric::Loss),
    Need::of(Metric::Loss).on(Split::Test),
    Need::of(Metric::Lipschitz),
    Need::of(Metric::ParameterNorm),
];

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let (setting, grid) = preset(study.arguments.preset);
    let mut drawing = Drawing::default();
    for setting in study.arguments.overrides.apply(vec![setting])? {
        ensure!(
            matches!(setting.architecture, Architecture::Mlp { .. }),
            "this figure is about the MLP only"
        );
        for &noise in &setting.noise {
            let standardised =
                study.sweep.data(&DataSpec::new(setting.source().clone(), setting.data.train_size, noise))?;
            let (threshold, (_, span)) =
                (threshold(&standardised.set), value_range(&standardised.set.train)?);
            let widths =
                if setting.widths.is_empty() { multiples(threshold, grid) } else { setting.widths.clone() };
            let fresh = Setting { widths, noise: vec![noise], ..setting.clone() };
            let chain: Vec<usize> = fresh.widths.iter().copied().filter(|&width| width < threshold).collect();
            let reusing = Setting { reusing: chain.clone(), ..fresh.clone() };

            let mut pair = study.results(&[fresh], &NEEDS)?;
            // A width at a time, so that no core waits for the network that its own starts from.
            for width in chain {
                study.results(&[Setting { widths: vec![width], ..reusing.clone() }], &[])?;
            }
            pair.extend(study.results(&[reusing], &NEEDS)?);
            pair.iter_mut().for_each(|results| standardise_lipschitz(results, span));
            drawing.columns.extend(columns(&pair, threshold));
            drawing.results.extend(pair);
        }
    }
    drawing.caption = "Squared loss, momentum 0.95, pixels in [0, 1]. With reuse, each network of fewer than n·K \
        parameters starts from the units of the one before it; the wider ones are the same runs on both curves. The \
        Lipschitz constant is in standardised units."
        .into();
    Ok(drawing)
}

/// The setting, and its widths as multiples of the threshold.
fn preset(preset: Preset) -> (Setting, &'static [f64]) {
    let (source, train_size, epochs, rate, seeds, grid): (_, _, _, _, _, &[f64]) = match preset {
        Preset::Smoke => (Source::FashionSmall, 48, 200, 0.02, 1, &[0.3, 0.6, 0.9, 3.0]),
        Preset::Quick => {
            let grid = &[0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75, 0.87, 0.97, 1.2, 1.6, 2.5, 4.0, 8.0];
            (Source::FashionSmall, 256, 6000, 0.02, 2, grid)
        }
        Preset::Paper => {
            (Source::Mnist, 4000, 6000, 0.01, 1, &[0.08, 0.16, 0.3, 0.47, 0.63, 0.8, 0.96, 1.2, 2.0, 4.0])
        }
    };
    // From Glorot's start, standardised pixels or an abrupt first rate switch most units off for good.
    let data = DataSpec { unit_range: true, ..DataSpec::new(source, Some(train_size), 0.0) };
    let setting = Setting {
        widths: Vec::new(),
        seeds: (0..seeds).collect(),
        epochs,
        training: Settings {
            rate,
            momentum: 0.95,
            warmup_epochs: epochs / 60,
            loss: Loss::Squared,
            ..Settings::default()
        },
        ..Setting::new(Architecture::Mlp { init: Init::Glorot }, data)
    };
    (setting, grid)
}

/// Changes the constant's units from [0, 1], which is `span` long, to those of the other figures.
fn standardise_lipschitz(results: &mut Results, span: f64) {
    for row in results.table.rows.iter_mut().filter(|row| row.metric.starts_with("lipschitz")) {
        row.value.iter_mut().chain(&mut row.std_error).for_each(|value| *value /= span);
    }
}

/// The fewest hidden units h with (d + 1)·h + (h + 1)·K ≥ n·K parameters.
fn threshold(data: &DataSet) -> usize {
    ((data.train.count() - 1) * data.classes).div_ceil(data.train.shape().size() + 1 + data.classes).max(1)
}

/// `pair` holds the results without reuse, and then with it.
fn columns(pair: &[Results], threshold: usize) -> [Vec<Panel>; 3] {
    let panel = |metric: &str, layer: &str, y: Axis| {
        let mut content = Lines { markers: vec![guide(threshold, "n·K parameters")], ..Lines::default() };
        let mut notes = Vec::new();
        for (results, (colour, label)) in pair.iter().zip([(0, "from scratch"), (1, "weight reuse")]).rev() {
            content.series.push(series(label, colour, Style::Solid, results.by_width(metric, layer)));
            let note = labels::note(results, &[metric]);
            notes.extend((!note.is_empty()).then(|| format!("{label}: {note}")));
        }
        let title =
            format!("MLP, {}, {}", labels::dataset(pair[0].setting.source()), labels::noise(pair[0].noise));
        Panel { note: notes.join("\n"), ..lines(&title, Axis::log("hidden units"), y, content) }
    };
    [
        vec![
            panel("test_error", "", from_zero("test error")),
            panel("train_error", "", from_zero("train error")),
        ],
        vec![
            panel("test_loss", "", Axis::log(format!("test {SQUARED_LOSS}"))),
            panel("train_loss", "", from_zero(&format!("train {SQUARED_LOSS}"))),
        ],
        vec![
            panel("parameter_norm", "", from_zero("parameter norm ‖θ‖")),
            panel("lipschitz", "", from_zero(labels::LIPSCHITZ)),
        ],
    ]
}
