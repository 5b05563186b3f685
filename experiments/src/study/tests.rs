use rand::RngExt;

use super::*;
use crate::preset::{Part, Preset};

const SMALL: &str = "networks = 'mlp'\ndatasets = 'mine.npz'\nwidths = ['1-3', 8]\n";

fn parse(text: &str) -> Result<Vec<Setting>> {
    Ok(StudyFile::parse(text, "lab".as_ref())?.settings)
}

#[test]
fn there_is_a_setting_for_every_combination() {
    let settings =
        parse(&format!("{SMALL}rates = [0.1, 1e-2, 0.1]\noptimiser = ['SGD', 'adam']\nbatch_sizes = 1e2"))
            .unwrap();
    let found: Vec<_> = settings
        .iter()
        .map(|Setting { training, .. }| (Rule(training.optimiser).name(), training.rate, training.batch_size))
        .collect();
    assert_eq!(found, [("sgd", 0.1, 100), ("sgd", 0.01, 100), ("adam", 0.1, 100), ("adam", 0.01, 100)]);
    assert_eq!(settings[0].widths, [1, 2, 3, 8]);
    assert_eq!(*settings[0].source(), Source::Path(Path::new("lab").join("mine.npz")));
    assert!(
        !settings[0].training.augment
            && settings[0].training.weight_decay == 0.0
            && !settings[0].data.regression
    );
}

#[test]
fn a_grid_inherits_what_it_does_not_say() {
    let settings = parse(&format!("{SMALL}epochs = 7\n[[grid]]\nwidths = 5\n[[grid]]\nepochs = 9")).unwrap();
    let found: Vec<_> = settings.iter().map(|setting| (setting.widths.len(), setting.epochs)).collect();
    assert_eq!(found, [(1, 7), (4, 9)]);
}

#[test]
fn windows_editors_change_nothing() {
    let text = Preset::Quick.text(Part::Main);
    assert_eq!(
        parse(&format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"))).unwrap(),
        parse(text).unwrap()
    );
}

#[test]
fn mistakes_are_named() {
    for (line, cause) in [
        ("seedz = 1", "unknown field `seedz`"),
        ("[[grid]]\nrats = 1", "unknown field `rats`"),
        ("[[grid]]\nmetrics = 'loss'", "above the first [[grid]]"),
        ("metrics = ['lipshitz']", "cannot use \"lipshitz\""),
        ("metrics = 'sphere_error'", "no labels"),
        ("rates = []", "from 1 to"),
        ("rates = -1", "learning rate"),
        ("rates = '0,1'", "cannot use \"0,1\""),
        ("seeds = 1.5", "whole number"),
        ("regression = true\nloss = 'cross-entropy'", "squared loss"),
        ("epochs = 99999999999", "limit"),
        (
            "seeds = '0-9999'\nnoise = [0, 0.1, 0.2]\nrates = [1, 2, 3]\nbatch_sizes = [1, 2, 3]",
            "1000000 runs",
        ),
    ] {
        let message = format!("{:#}", parse(&format!("{SMALL}{line}")).unwrap_err());
        assert!(message.contains(cause), "{line}: {message}");
    }
    assert!(parse("").unwrap_err().to_string().contains("networks is missing"));
}

#[test]
fn no_mutation_of_a_preset_panics() {
    const PIECES: [&str; 14] = [
        "[",
        "]",
        "\"",
        "-",
        "0",
        "9999",
        "e308",
        "nan",
        "\n",
        "[[grid.grid]]\n",
        ",",
        "=",
        "é",
        "18446744073709551615",
    ];
    let (mut stream, mut accepted) = (lip_autodiff::random::stream(0, "mutations", 0), 0);
    for case in 0..10_000 {
        let mut text: Vec<char> = [Preset::Quick, Preset::Paper][case % 2].text(Part::Main).chars().collect();
        for _ in 0..stream.random_range(1..4) {
            let at = stream.random_range(0..text.len() - 4);
            text.splice(
                at..at + stream.random_range(0..4),
                PIECES[stream.random_range(0..PIECES.len())].chars(),
            );
        }
        accepted += usize::from(parse(&String::from_iter(text)).is_ok());
    }
    assert!((100..9900).contains(&accepted), "{accepted}");
}
