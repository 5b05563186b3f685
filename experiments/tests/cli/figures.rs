use crate::support::*;

fn runs(desk: &Desk) -> usize {
    std::fs::read_dir(desk.path().join("results/runs")).unwrap().count()
}

fn values(desk: &Desk, figure: &str, metric: &str) -> Vec<f64> {
    let mut rows = desk.rows(&format!("results/figures/{figure}.csv"));
    rows.retain(|row| row["metric"] == metric);
    column(&rows, "value")
}

#[test]
fn every_figure_is_drawn_from_the_same_runs() {
    let desk = Desk::new();
    let figures = [
        ("fig5", "distance"),
        ("fig1", "test_error"),
        ("fig2", "upper_bound"),
        ("fig3", "hessian_trace"),
        ("fig4", "sphere_lipschitz"),
        ("fig6", "hessian_max"),
        ("fig7", "batch_noise_max"),
        ("fig9", "train_error"),
        ("fig10", "lipschitz"),
        ("fig11", "confidence"),
        ("theorems", "theorem2"),
    ];
    for (figure, metric) in figures {
        let printed = desk.run(&format!("{figure} --preset smoke"));
        assert!(
            ["svg", "png", "csv"].iter().all(|extension| printed.contains(&format!("{figure}.{extension}")))
        );
        assert!(desk.read(&format!("results/figures/{figure}.png")).starts_with(b"\x89PNG"));
        let svg = desk.text(&format!("results/figures/{figure}.svg"));
        assert!(svg.contains("Preset: smoke") && svg.contains("Fashion-MNIST"), "{figure}");
        let values = values(&desk, figure, metric);
        assert!(
            values.len() >= 4
                && values.iter().all(|value| value.is_finite())
                && values.iter().any(|&value| value > 0.0),
            "{figure}: {values:?}"
        );
        assert_eq!(
            runs(&desk),
            match figure {
                "fig5" => 6,
                "theorems" => 12,
                _ => 8,
            }
        );
    }
    let header = "network,dataset,noise,width,seed,epoch,layer,metric,value,";
    assert!(desk.text("results/figures/fig5.csv").starts_with(header));
    assert!(values(&desk, "fig2", "upper_bound").len() > 6);
    assert!(desk.run("table1").contains("11168266"));
    assert_eq!(values(&desk, "table1", "parameters").len(), 14);
}

#[test]
fn the_store_is_reused_only_for_the_same_settings() {
    let desk = Desk::new();
    let point = "fig1 --preset smoke --networks convnet --widths 3";
    desk.run(point);
    let first = desk.read("results/figures/fig1.csv");
    let run = std::fs::read_dir(desk.path().join("results/runs")).unwrap().next().unwrap().unwrap().path();
    let measured = desk.json(&format!("lip measure --run {}", run.display()));
    assert_eq!(values(&desk, "fig1", "lipschitz"), [measured["lipschitz"]["value"].as_f64().unwrap()]);

    let before = desk.times("results/runs");
    desk.run(point);
    assert!(desk.read("results/figures/fig1.csv") == first && desk.times("results/runs") == before);
    for (count, change) in (2..).zip(["--seeds 1", "--noise 0.1", "--rate 0.01", "--train-size 20"]) {
        desk.run(&format!("{point} {change}"));
        assert!(runs(&desk) == count && desk.read("results/figures/fig1.csv") != first, "{change}");
    }
}

#[test]
fn confidence_comes_with_the_errors_and_not_from_a_subset() {
    let (desk, point) = (Desk::new(), "fig11 --preset smoke --networks convnet --widths 2");
    desk.run(point);
    let (whole, before) = (values(&desk, "fig11", "confidence"), desk.times("results/runs"));
    desk.run(&format!("{point} --samples 5"));
    assert!(whole.len() == 1 && values(&desk, "fig11", "confidence") == whole);
    assert_eq!(desk.times("results/runs"), before);
}

#[test]
fn a_dry_run_of_any_figure_lists_its_first_runs_and_writes_nothing() {
    let desk = Desk::new();
    let numbered = (1..=11).map(|number| format!("fig{number}"));
    for figure in numbered.chain(["theorems", "shallow", "deep_double_descent"].map(String::from)) {
        let listed = desk.run(&format!("{figure} --preset smoke --dry-run --widths 4"));
        assert!(listed.matches("runs are left").count() == 1, "{figure}: {listed}");
        assert!(listed.lines().last().unwrap().contains("runs are left"), "{figure}: {listed}");
    }
    assert!(desk.files(".").is_empty());
}

#[test]
fn figure_8_trains_once_and_takes_both_kinds_of_parallel_text() {
    let desk = Desk::new();
    assert!(desk.run("fig8 --preset smoke").contains("translation "));
    assert!(desk.text("results/figures/fig8.svg").contains("toy language"));
    let (errors, first) = (values(&desk, "fig8", "train_error"), desk.read("results/figures/fig8.csv"));
    assert!(errors.len() == 4 && errors[3] < errors[0], "{errors:?}");
    assert!(values(&desk, "fig8", "loss_jacobian").iter().all(|&norm| norm > 0.0));
    let before = desk.times("results/translations");
    desk.run("fig8 --preset smoke");
    assert!(desk.read("results/figures/fig8.csv") == first && desk.times("results/translations") == before);

    let write = |file: &str, line: fn(usize) -> String| {
        std::fs::write(desk.path().join(file), (0..30).map(line).collect::<String>()).unwrap()
    };
    std::fs::create_dir(desk.path().join("aligned")).unwrap();
    write("aligned/train.de", |n| format!("Zahl {n}\n"));
    write("aligned/train.en", |n| format!("number {n}\n"));
    write("pairs.tsv", |n| format!("Zahl {n}\tnumber {n}\n"));
    desk.run("fig8 --preset smoke --widths 4 --datasets pairs.tsv,aligned --languages de,en");
    let losses = values(&desk, "fig8", "test_loss");
    assert!(losses.len() == 2 && losses[0] == losses[1]);

    for rate in ["1e30", "1000 --steps 10"] {
        desk.run(&format!("fig8 --preset smoke --widths 4 --rate {rate}"));
        assert!(desk.text("results/figures/fig8.svg").contains("diverged at width 4"), "{rate}");
    }
    desk.assert_refused("fig8 --languages de,en", "only applies to a folder");
    desk.assert_refused("fig8 --preset paper", "prepare-iwslt14.sh");
    desk.assert_refused("fig8 --datasets aligned", "--languages");
    desk.assert_refused("fig8 --widths 7", "equal heads");
    desk.assert_refused("fig8 --epochs 3", "does not apply");
    desk.assert_refused("fig5 --steps 3", "only apply to fig8");
}

#[test]
fn the_vit_takes_the_widths_that_suit_it() {
    let desk = Desk::new();
    desk.run("fig1 --preset smoke --widths 3,4 --epochs 1");
    let mut rows = desk.rows("results/figures/fig1.csv");
    rows.retain(|row| row["network"] == "vit" && row["metric"] == "lipschitz");
    assert_eq!(column(&rows, "width"), [4.0]);
    desk.assert_refused("fig1 --preset smoke --networks vit --widths 3", "equal heads");
    desk.assert_refused("fig1 --preset smoke --networks vit,patch=5 --widths 6", "do not tile");
    desk.assert_refused("fig2 --networks vit", "attention");
}

#[test]
fn a_grid_without_zero_train_error_says_so() {
    let desk = Desk::new();
    for (options, reached) in [("--epochs 1", false), ("--networks convnet", true)] {
        desk.run(&format!("fig5 --preset smoke {options}"));
        let svg = desk.text("results/figures/fig5.svg");
        assert_eq!(
            (svg.contains("interpolation threshold"), svg.contains("no threshold reached")),
            (reached, !reached)
        );
    }
}

#[test]
fn diverged_runs_are_marked_and_give_no_values() {
    let desk = Desk::new();
    for figure in ["fig1", "fig4", "fig5", "fig9", "fig10"] {
        desk.run(&format!("{figure} --preset smoke --networks mlp --widths 8,9 --rate 1e30"));
        assert!(
            desk.text(&format!("results/figures/{figure}.svg")).contains("diverged at width 8, 9"),
            "{figure}"
        );
        let rows = desk.rows(&format!("results/figures/{figure}.csv"));
        assert!(rows.len() == 2 && rows.iter().all(|row| row["metric"] == "diverged"));
    }
}

#[test]
fn a_failure_among_a_figures_further_runs_is_named_on_it() {
    let desk = Desk::new();
    for figure in ["deep_double_descent", "fig4"] {
        let command =
            format!("{figure} --preset smoke --networks convnet --widths 2 --epochs 4 --out {figure}");
        desk.run(&command);
        // Only the second set of runs needs these: fig4's earlier epochs, and the other's smaller data.
        for file in desk.files(&format!("{figure}/runs")).iter().filter(|file| file.contains("/1-train-loss"))
        {
            let run = format!("{figure}/runs/{}", file.split('/').next().unwrap());
            if figure == "fig4" || !desk.text(&format!("{run}/run.json")).contains("\"samples\": 24") {
                let path = desk.path().join(figure).join("runs").join(file);
                std::fs::remove_file(&path).and_then(|()| std::fs::create_dir(&path)).unwrap();
            }
        }
        assert_eq!(desk.command(&command).output().unwrap().status.code(), Some(1));
        assert!(
            desk.text(&format!("{figure}/figures/{figure}.svg")).contains("failed at width 2"),
            "{figure}"
        );
    }
}

#[test]
fn bad_options_are_refused_before_any_training() {
    let desk = Desk::new();
    desk.assert_refused("fig5 --preset paper", "cifar-10-binary.tar.gz");
    desk.assert_refused("fig5 --widths 0", "at least 1");
    desk.assert_refused("fig5 --widths 1-99999999", "range");
    desk.assert_refused("fig5 --noise 20", "such as 0.2");
    desk.assert_refused("fig5 --networks vgg", "convnet, resnet18");
    desk.assert_refused(
        "fig5 --device cuda:99",
        if lip_autodiff::gpu::IS_BUILT { "no GPU" } else { "no CUDA" },
    );
    desk.assert_refused("fig5 --device gpu", "cuda:N");
    assert!(!desk.path().join("results").exists());
}
