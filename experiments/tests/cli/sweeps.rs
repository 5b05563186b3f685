//! A researcher's own study, from its file to its report.

use lip_autodiff::{Device, Tensor, files};

use crate::support::*;

const STUDY: &str = "
networks = 'mlp'
datasets = 'fashion-small'
train_sizes = 40
batch_sizes = 20
widths = [2, 4, 8, 32]
rates = [0.05, 0.1]
seeds = '0-1'
epochs = 30
metrics = ['lipschitz', 'distance']
metrics_along = 'test_error'
";

fn of<'a>(rows: &'a [Row], wanted: &[(&str, &str)]) -> Vec<&'a Row> {
    rows.iter().filter(|row| wanted.iter().all(|(column, value)| row[*column] == *value)).collect()
}

#[test]
fn a_study_is_listed_run_drawn_and_reported() {
    let desk = Desk::new();
    desk.write("study.toml", STUDY);
    let plan = desk.run("lip sweep study.toml --dry-run");
    assert!(plan.matches("\nmlp-").count() == 16 && plan.contains("16 of 16 runs are left"), "{plan}");
    assert_eq!(desk.files("."), ["study.toml"]);

    desk.run("lip sweep study.toml");
    assert!(desk.run("lip sweep study.toml --dry-run").contains("0 of 16 runs are left"));
    assert!(
        desk.run("lip status")
            .ends_with("16 done, 0 running, 0 stopped, 0 failed, 0 diverged, 0 unreadable\n")
    );
    let rows = desk.rows("results/figures/study.csv");
    let point = [("width", "8"), ("rate", "0.1"), ("seed", "1"), ("metric", "lipschitz")];
    desk.run("lip train --network mlp:8 --data fashion-small --train-size 40 --batch-size 20 --rate 0.1 --seed 1 --epochs 30 --out one");
    let alone = desk.json("lip measure --run one")["lipschitz"]["value"].to_string();
    assert_eq!(of(&rows, &point).iter().map(|row| &row["value"]).collect::<Vec<_>>(), [&alone]);
    assert!(desk.text("results/figures/study.svg").contains("rate 0.05"));

    desk.run("lip plot test_error --against epoch --widths 8 --rates 0.1");
    let plotted = desk.rows("results/figures/test_error-by-epoch.csv");
    let curve = [("width", "8"), ("rate", "0.1"), ("metric", "test_error")];
    let (mut found, mut expected) = (of(&plotted, &curve), of(&rows, &curve));
    for rows in [&mut found, &mut expected] {
        rows.sort_by_key(|row| (&row["seed"], &row["epoch"]));
    }
    assert!(found == expected && found.len() > 10 && plotted.iter().all(|row| row["width"] == "8"));
    desk.run("lip plot distance --layer hidden --against rate");
    assert!(desk.text("results/figures/distance-hidden-by-rate.svg").contains("width 32"));
    desk.assert_refused("lip plot hessian_max", "lipschitz_max");
    desk.assert_refused("lip plot distance --layer conv", "fc, hidden");

    desk.run("lip report");
    let page = desk.text("results/report.html");
    assert!(page.matches("<img src=\"data:image/svg+xml").count() == 3 && !page.contains("http:"));
    assert!(
        page.contains("<td>2, 4, 8, 32</td><td>0, 1</td>")
            && page.contains("Rank correlation with test error")
    );

    // Spearman's ρ is Pearson's on the ranks, with ties averaged.
    let ranks = |metric| {
        let rows = of(&rows, &[("rate", "0.05"), ("epoch", "30"), ("metric", metric)]);
        let values = column(&rows.into_iter().cloned().collect::<Vec<_>>(), "value");
        let centred =
            |value: &f64| values.iter().map(|other| value.total_cmp(other) as i8 as f64).sum::<f64>();
        values.iter().map(centred).collect::<Vec<_>>()
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (x, y) = (ranks("lipschitz"), ranks("test_error"));
    let rho = dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt();
    assert!(page.contains(&format!(
        "<td>lipschitz</td><td class=\"number\">{rho:.2}</td><td class=\"number\">8</td>"
    )));
}

#[test]
fn a_printed_preset_is_the_figures_own() {
    let desk = Desk::new();
    desk.write("smoke.toml", desk.run("lip preset smoke"));
    desk.run("lip sweep smoke.toml");
    let before = desk.times("results/runs");
    for figure in ["fig5", "fig9"] {
        desk.run(&format!("{figure} --preset smoke"));
    }
    assert_eq!(desk.times("results/runs"), before);
    assert_eq!(before.keys().filter(|file| file.ends_with(".safetensors")).count(), 6 * 3);
}

#[test]
fn a_failed_run_and_a_diverged_one_stop_no_other() {
    let desk = Desk::new();
    desk.write("study.toml", STUDY.replace("[0.05, 0.1]", "[0.1, 1e30]").replace("0-1", "0"));
    let plan = desk.run("lip sweep study.toml --dry-run");
    let blocked = plan.lines().nth(1).unwrap().split(' ').next().unwrap();
    desk.write(&format!("results/runs/{blocked}/measurements"), "a file where a folder belongs");
    desk.write(&format!("results/runs/{blocked}/checkpoints"), "and another");
    let output = desk.command("lip sweep study.toml").output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("1 run failed")
    );
    let status = desk.run("lip status");
    assert!(
        status.contains("3 done, 0 running, 0 stopped, 1 failed, 4 diverged") && status.contains("cannot"),
        "{status}"
    );
    assert!(desk.text("results/figures/study.svg").contains("failed at width 2"));
    assert_eq!(of(&desk.rows("results/figures/study.csv"), &[("metric", "failed")]).len(), 1);

    std::fs::remove_dir_all(desk.path().join("results/runs").join(blocked)).unwrap();
    desk.run("lip sweep study.toml");
    assert!(desk.run("lip status").contains("4 done, 0 running, 0 stopped, 0 failed, 4 diverged"));
}

/// y = 3x₁ − 4x₂, whose Lipschitz constant is 5.
fn write_plane(desk: &Desk, file: &str) {
    let x: Vec<f32> =
        (0..64).flat_map(|n| [(n % 8) as f32 / 4.0 - 0.9, (n / 8) as f32 / 4.0 - 0.9]).collect();
    let y = Tensor::from_iter(x.chunks(2).map(|x| 3.0 * x[0] - 4.0 * x[1]), &Device::Cpu).unwrap();
    let x = Tensor::from_vec(x, (64, 2), &Device::Cpu).unwrap();
    let named = [("x", &x), ("y", &y), ("x_test", &x), ("y_test", &y)];
    files::write_tensors(&desk.path().join(file), named.map(|(name, tensor)| (name.into(), tensor.clone())))
        .unwrap();
}

#[test]
fn a_regression_on_own_data_finds_the_planes_slope() {
    let desk = Desk::new();
    let study = "networks = 'mlp'\ndata = 'plane'\nwidths = 32\nrates = 0.02\nepochs = 400\n";
    desk.write("lab/study.toml", study);
    write_plane(&desk, "lab/plane");
    desk.assert_refused("lip sweep lab/study.toml", "regression = true");
    desk.write("lab/study.toml", format!("{study}regression = true\nmetrics = 'test_error'"));
    desk.assert_refused("lip sweep lab/study.toml", "a regression has no test_error");
    desk.write("lab/study.toml", format!("{study}regression = true"));
    desk.run("lip sweep lab/study.toml");
    let rows = desk.rows("results/figures/study.csv");
    let value = |metric| of(&rows, &[("metric", metric)])[0]["value"].parse::<f64>().unwrap();
    assert!((value("lipschitz") - 5.0).abs() < 0.1 && value("test_loss") < 0.01);

    desk.run("lip train --network mlp:32 --data lab/plane --regression --rate 0.02 --epochs 400 --out run");
    for source in
        ["--run run", "--network mlp:32 --weights run/weights.safetensors --data lab/plane --regression"]
    {
        let measured = desk.json(&format!("lip measure {source}"));
        assert!(measured["lipschitz"]["value"] == value("lipschitz") && measured["error"].is_null());
    }
}

#[test]
fn the_epochs_before_a_divergence_stay_in_use() {
    let desk = Desk::new();
    write_plane(&desk, "plane");
    let sweep = |epochs: usize| {
        let keys =
            "networks = 'mlp'\ndata = 'plane'\nregression = true\nwidths = 8\nrates = 10\nwarmup_epochs = 0";
        desk.write(
            "study.toml",
            format!("{keys}\nmetrics = ['lipschitz', 'hessian_max']\nepochs = {epochs}"),
        );
        desk.run("lip sweep study.toml");
        desk.rows("results/figures/study.csv")
    };
    let first = sweep(1);
    let diverged: usize = of(&sweep(500), &[("metric", "diverged")])[0]["epoch"].parse().unwrap();
    desk.run("lip plot lipschitz");
    let plotted = desk.rows("results/figures/lipschitz-by-width.csv");
    assert!(plotted.len() == 1 && plotted[0]["value"] == of(&first, &[("metric", "lipschitz")])[0]["value"]);
    let status = desk.run("lip status");
    assert!(!of(&sweep(diverged - 1), &[("remark", "overflow")]).is_empty());
    assert!(sweep(2) != first && sweep(1) == first && desk.run("lip status") == status);
}

#[test]
fn a_plot_never_averages_over_different_data() {
    let desk = Desk::new();
    desk.write("study.toml", "networks = 'mlp'\ndata = 'data'\nwidths = '1-2'\nepochs = 2");
    for (label, test_label) in [(0, 0), (0, 1), (1, 1)] {
        let x = Tensor::new(&[[0f32, 1.0], [1.0, 0.0], [1.0, 1.0]], &Device::Cpu).unwrap();
        let y = |last: i64| Tensor::new(&[0, 1, last], &Device::Cpu).unwrap();
        let named = [("x", x.clone()), ("y", y(label)), ("x_test", x), ("y_test", y(test_label))];
        files::write_tensors(&desk.path().join("data"), named.map(|(name, tensor)| (name.into(), tensor)))
            .unwrap();
        desk.run("lip sweep study.toml");
    }
    desk.assert_refused("lip plot test_error", "choose among test_error@");
    desk.run("lip plot lipschitz");
    let rows = desk.rows("results/figures/lipschitz-by-width.csv");
    let names: Vec<_> =
        of(&rows, &[("metric", "lipschitz"), ("width", "1")]).iter().map(|row| &row["dataset"]).collect();
    assert!(names.len() == 2 && names[0] != names[1] && names[0].contains("data@"), "{names:?}");
}

#[test]
fn grids_that_split_or_share_widths_make_one_curve() {
    let desk = Desk::new();
    desk.write("whole.toml", STUDY);
    desk.write("split.toml", format!("{STUDY}[[grid]]\nwidths = [8, 32]\n[[grid]]\nwidths = [2, 4, 8]"));
    for study in ["split", "whole"] {
        desk.run(&format!("lip sweep {study}.toml"));
    }
    assert!(desk.read("results/figures/split.csv") == desk.read("results/figures/whole.csv"));

    desk.write("results/figures/split.csv", "");
    let output = desk.command("lip report").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("split.csv is damaged"));
    assert_eq!(desk.text("results/report.html").matches("<img").count(), 1);
}

#[test]
#[cfg(unix)]
fn names_stay_text() {
    let (desk, name) = (Desk::new(), "=<b>\"x\"&$(y),\u{7}.st");
    write_plane(&desk, name);
    let title = "<script>alert(1)</script>";
    let keys = "networks = 'mlp'\nwidths = '1-3'\nepochs = 1\nregression = true";
    desk.write("<i>.toml", format!("title = '{title}'\ndata = {}\n{keys}", serde_json::json!(name)));
    desk.run("lip sweep <i>.toml");
    desk.run(&format!("lip report --title {title}"));
    for file in ["results/report.html", "results/figures/<i>.svg"] {
        let text = desk.text(file);
        assert!(
            text.contains("&lt;script&gt;")
                && ["<script", "<b>", "<i>"].iter().all(|tag| !text.contains(tag)),
            "{file}"
        );
    }
    assert_eq!(desk.rows("results/figures/<i>.csv")[0]["dataset"], format!("./{name}"));
    assert!(!desk.run("lip status").contains('\u{7}'));
}

#[test]
fn bad_studies_are_refused_before_any_training() {
    let desk = Desk::new();
    for (old, new, cause) in [
        ("widths", "widhts", "widhts"),
        ("'mlp'", "'vit,heads=3,patch=2'", "equal heads"),
        ("'test_error'", "'validation_error'", "no validation split"),
        ("train_sizes = 40", "train_sizes = [40, 9000]", "from 1 to 8192"),
        ("epochs", "noise = 20\nepochs", "such as 0.2"),
    ] {
        desk.write("study.toml", STUDY.replace(old, new));
        desk.assert_refused("lip sweep study.toml", cause);
    }
    desk.write("study.toml", "#".repeat(2 << 20));
    desk.assert_refused("lip sweep study.toml", "limit");
    desk.assert_refused("lip sweep absent.toml", "absent.toml");
    desk.assert_refused("lip sweep study.toml --partition gpu", "--slurm");
    desk.assert_refused("trees --slurm", "does not apply");
    desk.assert_refused("lip report", "no figures");
    desk.assert_refused("lip status", "no folder");
    assert!(!desk.path().join("results").exists());
}

#[test]
fn completions_know_the_commands_and_the_flags() {
    let desk = Desk::new();
    assert!(desk.run("lip completions bash").contains("--dry-run"));
    assert!(desk.run("lip completions zsh fig5").starts_with("#compdef fig5"));
}
