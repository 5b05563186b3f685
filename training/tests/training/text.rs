use std::assert_matches;
use std::collections::HashSet;

use lip_models::Transformer;
use lip_training::autodiff::tensors::to_host;
use lip_training::autodiff::tokens::TokenTotals;
use lip_training::text::{Corpus, TextSettings, TextTrainer, Vocabulary};
use lip_training::{Checkpoint, Error, Result};

const CLEAN: &str =
    "Hi.\tHallo!\nHi.\tGrüß Gott!\nSay \"no\", Tom.\tSag „nein“, Tom.\n<pad> is a word\t<end> auch\n";

fn read(content: impl AsRef<[u8]>) -> Result<Corpus> {
    read_some(content, None)
}

fn read_some(content: impl AsRef<[u8]>, train_size: Option<usize>) -> Result<Corpus> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("pairs.tsv"), content).unwrap();
    Corpus::read_tab_separated(folder.path().join("pairs.tsv"), train_size)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean.train.len() + clean.test.len(), 4);
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}\n \n"),
        CLEAN.trim_end().into(),
        CLEAN.replace('ü', "u\u{308}"),
        CLEAN.replace('\n', "\tCC-BY 2.0\n"),
        CLEAN.replace('\t', " \t "),
        CLEAN.replace("Say \"no\", Tom.", "\"Say \"\"no\"\", Tom.\""),
    ];
    variants.iter().for_each(|variant| assert_eq!(read(variant).unwrap(), clean, "{variant:?}"));
    assert_eq!(read("1\tone\n2\ttwo\n3\tthree\n").unwrap().train.len(), 2);
    let utf16: Vec<u8> = "\u{feff}a\tb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let refused = [
        (utf16, "UTF-8"),
        ("a\tb\nc,d\n".into(), "line 2 has no tab"),
        ("a\tb\rc\td\r".into(), "carriage return"),
        ("\"a\tb\"\tc\n".into(), "line 1 has a tab within quotes"),
        ("1276\tHi.\t77\tHallo!\n1277\tGo.\t78\tGeh!\n".into(), "seems to number the lines"),
        ("\ten\tde\n0\tHi.\tHallo!\n1\tGo.\tGeh!\n".into(), "seems to number the lines"),
        (vec![b'a'; 1 << 21], "past the limit"),
        (vec![], "two different sentences"),
    ];
    for (content, cause) in refused {
        assert!(read(content).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn no_source_sentence_is_in_both_splits() {
    let text = (0..300).map(|line| format!("s{}\tt{line}\n", line % 100)).collect::<String>();
    let corpus = read(&text).unwrap();
    let held_out: HashSet<_> = corpus.test.iter().map(|[source, _]| source).collect();
    assert!(
        held_out.len() == 10
            && corpus.test.len() == 30
            && corpus.train.iter().all(|[source, _]| !held_out.contains(source))
    );
    let (few, more) = (read_some(&text, Some(20)).unwrap(), read_some(&text, Some(50)).unwrap());
    assert!(few.train.len() == 20 && few.train.iter().all(|pair| more.train.contains(pair)));
}

#[test]
fn aligned_files_lose_their_old_encoding_and_must_align() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("train.de", "gu@@ ten tag\r\n\r\ndanke\r\n\r\n");
    write("train.en", "g&apos;day\n\nthan@@ ks\nalone\n\n");
    write("valid.de", "ja");
    write("valid.en", "yes");
    let corpus = Corpus::read_aligned(folder.path(), ["de", "en"], None).unwrap();
    assert!(corpus.train == [["guten tag", "g'day"], ["danke", "thanks"]] && corpus.test == [["ja", "yes"]]);
    let one = Corpus::read_aligned(folder.path(), ["de", "en"], Some(1)).unwrap().train;
    assert!(one.len() == 1 && corpus.train.contains(&one[0]));
    write("train.en", "good day\nthanks\n");
    assert!(
        Corpus::read_aligned(folder.path(), ["de", "en"], None)
            .unwrap_err()
            .to_string()
            .contains("has no line 3")
    );
}

#[test]
fn tokens_give_their_text_back_and_never_spell_padding() {
    let corpus = read(CLEAN).unwrap();
    let pairs = [corpus.train, corpus.test].concat();
    let [none, some, again] = [0, 12, 12].map(|merges| Vocabulary::learn(&pairs, merges).unwrap());
    assert_eq!(some.size(), none.size() + 12);
    assert_eq!(some.encode_pairs(&pairs).unwrap(), again.encode_pairs(&pairs).unwrap());
    let all = Vocabulary::learn(&pairs, 1000).unwrap();
    for sentence in pairs.iter().flatten() {
        let tokens = all.encode(sentence).unwrap();
        assert!(all.decode(&tokens) == *sentence && !tokens.contains(&0));
    }
    assert_eq!(all.decode(&all.encode("Hi €").unwrap()), "Hi <?>");
}

#[test]
fn batches_hold_every_pair_once_within_their_size() {
    let corpus = Corpus::toy(300, 1, 0.0).unwrap();
    let pairs = Vocabulary::learn(&corpus.train, 100).unwrap().encode_pairs(&corpus.train).unwrap();
    let batches = pairs.batches(100).unwrap();
    let mut seen: Vec<usize> = batches.iter().flat_map(|(pairs, _)| pairs.clone()).collect();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..300));
    assert!(batches.iter().all(|(_, batch)| batch.elem_count() <= 3 * 100));
    let padding =
        batches.iter().flat_map(|(_, batch)| to_host(batch).unwrap()).filter(|&token| token == 0.0).count();
    assert!(padding < 100, "{padding}");
}

#[test]
fn the_rate_rises_linearly_and_falls_as_the_inverse_square_root() {
    assert_eq!(
        [1000, 4000, 16_000].map(|step| TextSettings::default().rate_at(step)),
        [1.25e-4, 5e-4, 2.5e-4]
    );
}

#[test]
fn a_transformer_learns_to_reorder_and_resumes_with_the_same_bits() {
    let corpus = Corpus::toy(600, 20, 0.0).unwrap();
    let vocabulary = Vocabulary::learn(&corpus.train, 200).unwrap();
    let [train, test] = [&corpus.train, &corpus.test].map(|pairs| vocabulary.encode_pairs(pairs).unwrap());
    let trainer = || {
        let network =
            Transformer { width: 32, depth: 1, heads: 2, vocabulary: vocabulary.size() }.build(0).unwrap();
        let settings =
            TextSettings { rate: 0.01, warmup_steps: 100, batch_tokens: 300, ..TextSettings::default() };
        TextTrainer::new(network, &train, settings).unwrap()
    };
    let run = |trainer: &mut TextTrainer, steps| (0..steps).for_each(|_| _ = trainer.step().unwrap());
    let (mut whole, mut resumed, file) = (trainer(), trainer(), tempfile::NamedTempFile::new().unwrap());
    run(&mut whole, 777);
    whole.checkpoint().unwrap().save(file.path()).unwrap();
    resumed.restore(&Checkpoint::load(file.path()).unwrap()).unwrap();
    resumed.set_threads(1);
    [&mut whole, &mut resumed].into_iter().for_each(|trainer| run(trainer, 30));
    assert_eq!(
        to_host(whole.network().parameters()).unwrap(),
        to_host(resumed.network().parameters()).unwrap()
    );

    let totals: TokenTotals =
        test.measure(whole.network(), 0.0, |loss| loss.totals()).unwrap().into_iter().sum();
    let right = corpus
        .test
        .iter()
        .filter(|[source, target]| vocabulary.translate(whole.network(), source).unwrap() == *target);
    assert!(totals.error() < 0.03 && right.count() >= 17, "{totals:?}");
}

#[test]
fn a_step_that_diverges_leaves_the_state_as_it_was() {
    let corpus = Corpus::toy(20, 1, 0.0).unwrap();
    let vocabulary = Vocabulary::learn(&corpus.train, 50).unwrap();
    let pairs = vocabulary.encode_pairs(&corpus.train).unwrap();
    let network =
        Transformer { width: 8, depth: 1, heads: 2, vocabulary: vocabulary.size() }.build(0).unwrap();
    let settings = TextSettings { rate: 1e30, warmup_steps: 1, ..TextSettings::default() };
    let mut trainer = TextTrainer::new(network, &pairs, settings).unwrap();
    let state = |trainer: &TextTrainer| {
        let Checkpoint { steps, parameters, velocity, .. } = trainer.checkpoint().unwrap();
        (steps, to_host(&parameters).unwrap(), to_host(&velocity).unwrap())
    };
    trainer.step().unwrap();
    let before = state(&trainer);
    assert_matches!(trainer.step(), Err(Error::Diverged { .. }));
    assert_eq!(state(&trainer), before);
}
