use crate::support::*;

const FIGURES: [&str; 5] = ["random_features", "linear", "shallow", "trees", "deep_double_descent"];

/// Runs a figure's smoke preset, and reads its CSV file.
fn draw(desk: &Desk, figure: &str, flags: &str) -> Vec<Row> {
    desk.run(format!("{figure} --preset smoke {flags}").trim_end());
    assert!(desk.read(&format!("results/figures/{figure}.png")).starts_with(b"\x89PNG"));
    assert!(desk.text(&format!("results/figures/{figure}.svg")).contains("Preset: smoke"));
    desk.rows(&format!("results/figures/{figure}.csv"))
}

/// The widths and values of a metric, in the rows whose column `key` holds `name`.
fn curve(rows: &[Row], (key, name): (&str, &str), metric: &str) -> Vec<(usize, f64)> {
    let wanted = |row: &&Row| row[key] == name && row["metric"] == metric && !row["value"].is_empty();
    let points: Vec<_> = rows
        .iter()
        .filter(wanted)
        .map(|row| (row["width"].parse().unwrap(), row["value"].parse().unwrap()))
        .collect();
    assert!(!points.is_empty(), "{name} has no {metric}");
    points
}

fn peak(curve: &[(usize, f64)]) -> usize {
    curve.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

#[test]
fn random_features_peak_at_n_and_a_ridge_removes_the_peak() {
    let (desk, flags) = (Desk::new(), "--train-size 200 --widths 40,100,200,400,4000");
    let (plain, ridge) = (
        draw(&desk, "random_features", flags),
        draw(&desk, "random_features", &format!("{flags} --ridge 0.001")),
    );
    for model in ["fourier", "relu"] {
        let of = |rows, metric| curve(rows, ("network", model), metric);
        for metric in ["test_error", "test_loss", "coefficient_norm", "lipschitz"] {
            let limit = curve(&plain, ("network", &format!("{model}-kernel")), metric)[0].1;
            let found = of(&plain, metric);
            assert!(
                peak(&found) == 200 && (found[4].1 / limit - 1.0).abs() < 0.2,
                "{metric}: {found:?}, {limit}"
            );
        }
        // A few ReLU features are 0 on every image, so n of them are not enough.
        let enough = if model == "relu" { 400 } else { 200 };
        assert!(of(&plain, "train_loss").iter().all(|&(count, loss)| (loss < 1e-12) == (count >= enough)));
        assert!(of(&ridge, "test_loss")[2].1 < 0.5 && of(&plain, "test_loss")[2].1 > 5.0);
    }
}

#[test]
fn linear_regression_peaks_where_the_smallest_singular_value_vanishes() {
    let rows = draw(&Desk::new(), "linear", "");
    for dataset in ["gaussian-decaying", "gaussian-equal"] {
        assert_eq!(peak(&curve(&rows, ("dataset", dataset), "risk")), 20);
        assert_eq!(curve(&rows, ("dataset", dataset), "exact_risk").len(), 80 - 3);
    }
    let smallest = curve(&rows, ("dataset", "gaussian"), "smallest_singular_value");
    assert_eq!(smallest.iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0, 20);
}

#[test]
fn trees_interpolate_at_the_join_and_averaging_them_helps() {
    let desk = Desk::new();
    let rows = draw(&desk, "trees", "--members 8");
    assert_eq!(curve(&rows, ("network", "tree"), "train_loss").last().unwrap().1, 0.0);
    for model in ["forest", "boosting"] {
        let of = |metric| curve(&rows, ("network", model), metric);
        let join = of("members").iter().rposition(|&(_, members)| members == 1.0).unwrap();
        assert!(of("train_error")[join..].iter().all(|&(_, error)| error == 0.0), "{model}");
        assert!(of("test_loss").last().unwrap().1 < 0.8 * of("test_loss")[join].1, "{model}");
    }
    assert!(desk.text("results/figures/trees.svg").contains("join"));
}

#[test]
fn weight_reuse_changes_only_the_runs_after_the_first_and_below_the_threshold() {
    // 48 samples of 10 classes are 480 numbers, which 7 hidden units exceed.
    let desk = Desk::new();
    let rows = draw(&desk, "shallow", "--widths 2,4,6,7");
    let [fresh, reusing] = ["mlp,init=glorot", "mlp,init=glorot,reuse"]
        .map(|name| curve(&rows, ("architecture", name), "lipschitz"));
    let same: Vec<bool> = fresh.iter().zip(&reusing).map(|(fresh, reusing)| fresh == reusing).collect();
    assert_eq!(same, [true, false, false, true]);

    // The run itself is in units of [0, 1], which is one over the pixels' deviation in standardised units.
    let mut runs =
        std::fs::read_dir(desk.path().join("results/runs")).unwrap().map(|run| run.unwrap().path());
    let widest = runs.find(|run| run.to_string_lossy().contains("mlp-7-")).unwrap();
    let measured = desk.json(&format!("lip measure --run {}", widest.display()));
    let deviation = fresh[3].1 / measured["lipschitz"]["value"].as_f64().unwrap();
    assert!((0.25..0.35).contains(&deviation), "{deviation}");

    // A plot keeps the two units apart.
    desk.run("fig5 --preset smoke --networks mlp --widths 2 --epochs 1");
    desk.run("lip plot test_error");
    let rows = desk.rows("results/figures/test_error-by-width.csv");
    let count = |name| curve(&rows, ("dataset", name), "test_error").len();
    assert_eq!(["fashion-small", "fashion-small@unit-range"].map(count), [1, 6]);
}

#[test]
fn effective_complexity_is_the_largest_size_that_is_fitted() {
    let mut rows = draw(&Desk::new(), "deep_double_descent", "--widths 1,6 --epochs 100");
    rows.retain(|row| row["epoch"] == "100");
    for width in ["1", "6"] {
        let of = |metric: &'static str| {
            rows.iter().filter(move |row| row["width"] == width && row["metric"] == metric)
        };
        assert!(of("train_error").count() > 3);
        let fitted = of("train_error").filter(|row| row["value"].parse::<f64>().unwrap() <= 0.1);
        let largest = fitted.map(|row| row["train_size"].parse::<f64>().unwrap()).reduce(f64::max);
        assert_eq!(of("effective_complexity").next().unwrap()["value"].parse().ok(), largest);
    }
}

#[test]
fn fits_are_stored_and_reused_only_for_the_same_settings() {
    let (desk, flags) = (Desk::new(), "--networks relu --widths 8");
    let stored = || std::fs::read_dir(desk.path().join("results/fits")).unwrap().count();
    let first = draw(&desk, "random_features", flags);
    assert!(draw(&desk, "random_features", flags) == first && stored() == 2);
    // The kernel limit has no seed.
    for (count, change) in [(3, "--seeds 1"), (5, "--noise 0.2")] {
        assert!(draw(&desk, "random_features", &format!("{flags} {change}")) != first && stored() == count);
    }
}

#[test]
fn bad_options_are_refused() {
    let desk = Desk::new();
    for figure in FIGURES {
        desk.assert_refused(&format!("{figure} --preset smoke --widths 0"), "at least 1");
        desk.assert_refused(&format!("{figure} --preset smoke --train-size 0"), "size");
    }
    desk.assert_refused("random_features --preset paper", "train-images-idx3-ubyte");
    desk.assert_refused("random_features --networks convnet", "fourier, relu");
    desk.assert_refused("random_features --ridge=-1", "at least 0");
    desk.assert_refused("trees --epochs 3", "does not apply");
    desk.assert_refused("fig1 --ridge 1", "does not apply");
    desk.assert_refused("linear --widths 401", "at most 4n");
    desk.assert_refused("linear --train-size 1000000000000", "size");
    desk.assert_refused("trees --networks boosting --widths 1000000000000", "rounds");
    desk.assert_refused("shallow --networks convnet", "MLP");
    assert!(!desk.path().join("results").exists());
}
