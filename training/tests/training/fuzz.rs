//! Every reader answers a damaged file with a result or an error, and never panics.
//!
//! `PROPTEST_CASES=100000` makes a longer run. Under `ulimit -v`, a huge allocation fails it too.

use std::fs;
use std::path::Path;

use lip_models::{DType, Device, NetworkSpec, Shape, weights};
use lip_training::autodiff::files;
use lip_training::text::Corpus;
use lip_training::{Checkpoint, Settings, Source, Tensor, Trainer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::files::*;

/// What the formats give a meaning: extreme lengths, brackets, number types, markers and pickle's instructions.
const WORDS: &[&[u8]] = &[
    b"\0",
    b"\xff",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"0",
    b"-1",
    b"65536",
    b"4294967295",
    b"18446744073709551615",
    b"1,",
    b"0,",
    b"(",
    b")",
    b"[]",
    b"\"",
    b"'",
    b"\t",
    b"\r",
    b"\n",
    b"\xef\xbb\xbf",
    b"u1",
    b"F4",
    b"U8",
    b"BOOL",
    b"\xff\xda",
    b"\x85",
    b"2",
    b"q\0h\0\x86",
    b"\x8a\x08",
];

#[derive(Clone, Debug)]
enum Edit {
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Remove(usize),
    Repeat { length: usize, times: usize },
    Cut,
}

/// Edits, each with its place.
#[derive(Clone, Debug)]
struct Damage(Vec<(Index, Edit)>);

impl Damage {
    fn to(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for (place, edit) in &self.0 {
            let at = place.index(bytes.len() + 1);
            let span = |length: usize| at..bytes.len().min(at + length);
            let (span, new) = match *edit {
                Edit::Overwrite(ref new) => (span(new.len()), new.clone()),
                Edit::Insert(ref new) => (span(0), new.clone()),
                Edit::Remove(length) => (span(length), Vec::new()),
                Edit::Repeat { length, times } => (span(0), bytes[span(length)].repeat(times)),
                Edit::Cut => (span(bytes.len()), Vec::new()),
            };
            bytes.splice(span, new);
        }
        bytes
    }

    fn to_one_of(&self, entries: &[Entry], which: Index) -> Vec<Entry> {
        let mut entries = entries.to_vec();
        let (_, bytes) = which.get_mut(&mut entries);
        *bytes = self.to(bytes);
        entries
    }

    /// A safetensors file with a damaged header, whose length is right.
    fn to_header(&self, file: &[u8]) -> Vec<u8> {
        let (length, rest) = file.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
        let header = self.to(header);
        [&(header.len() as u64).to_le_bytes()[..], &header, data].concat()
    }
}

fn damage() -> impl Strategy<Value = Damage> {
    let word = || prop_oneof![select(WORDS).prop_map(Vec::from), vec(any::<u8>(), 1..3)];
    let edit = prop_oneof![
        8 => word().prop_map(Edit::Overwrite),
        3 => word().prop_map(Edit::Insert),
        2 => (1..9usize).prop_map(Edit::Remove),
        2 => (1..9usize, 1..200usize).prop_map(|(length, times)| Edit::Repeat { length, times }),
        1 => Just(Edit::Cut),
    ];
    vec((any::<Index>(), edit), 1..4).prop_map(Damage)
}

/// Whatever is read is fit to train on, and whatever is refused is named.
fn check_data(path: &Path) {
    let source = Source::Path(path.into());
    for result in [source.load(""), source.load_regression()] {
        match result {
            Ok(data) => {
                for examples in [&data.train].into_iter().chain(&data.validation).chain(&data.test) {
                    assert!(
                        examples.shape() == data.train.shape() && examples.check_labels(data.classes).is_ok()
                    );
                }
            }
            Err(error) => assert_names(error, path),
        }
    }
}

#[track_caller]
fn assert_names(error: impl ToString, path: &Path) {
    assert!(error.to_string().contains(path.to_str().unwrap()), "{}", error.to_string());
}

fn each_as_file(contents: impl IntoIterator<Item = Vec<u8>>, check: impl Fn(&Path)) {
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in contents {
        put(file.path(), &bytes);
        check(file.path());
    }
}

fn as_folder(entries: &[Entry], check: impl Fn(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    entries.iter().for_each(|(name, bytes)| put(&folder.path().join(name), bytes));
    check(folder.path());
}

fn written(write: impl FnOnce(&Path)) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(file.path());
    fs::read(file.path()).unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn idx(damage in damage(), which: Index) {
        let packed = idx_files().map(|(name, bytes)| (name + ".gz", gzipped(&bytes)));
        as_folder(&damage.to_one_of(&idx_files(), which), check_data);
        as_folder(&damage.to_one_of(&packed, which), check_data);
    }

    #[test]
    fn cifar(damage in damage(), which: Index) {
        as_folder(&damage.to_one_of(&cifar_100_files(), which), check_data);
        let archive = tarred(&cifar_100_files());
        // A damaged header with the right checksum.
        let mut header = tar::Header::new_gnu();
        header.as_mut_bytes().iter_mut().zip(damage.to(&archive[..512])).for_each(|(old, new)| *old = new);
        header.set_cksum();
        let forged = [header.as_bytes(), &archive[512..]].concat();
        each_as_file([damage.to(&gzipped(&archive)), damage.to(&archive), gzipped(&forged)], check_data);
    }

    #[test]
    fn npz(damage in damage(), which: Index, name in select(&["plain.npz", "fortran.npz", "keras.npz"][..])) {
        let within = zipped(&damage.to_one_of(&unzipped(&fixture(name)), which));
        each_as_file([damage.to(&fs::read(fixture(name)).unwrap()), within], check_data);
    }

    #[test]
    fn safetensors(damage in damage(), dims in vec(0..7usize, 0..6), is_pixels: bool) {
        let zeros = |dims: &[usize]| Tensor::zeros(dims, if is_pixels { DType::U8 } else { DType::F32 }, &Device::Cpu);
        let named = [("x", &dims[..]), ("y", &dims[..dims.len().min(1)])];
        let named = named.map(|(name, dims)| (name.into(), zeros(dims).unwrap()));
        let whole = written(|path| files::write_tensors(path, named).unwrap());
        each_as_file([damage.to(&whole), damage.to_header(&whole), whole], check_data);
    }

    #[test]
    fn class_folders(
        damage in damage(),
        name in select(&["first.png", "third_palette.png", "first_turned.jpg", "first_progressive.jpg"][..]),
    ) {
        let whole = fs::read(fixture(name)).unwrap();
        let mut damaged = damage.to(&whole);
        // A PNG's chunks get their right checksums, or the decoder would look no further.
        let mut chunk = 8;
        while name.ends_with("png") && let Some(length) = damaged.get(chunk..).and_then(<[u8]>::first_chunk) {
            let end = chunk + 8 + u32::from_be_bytes(*length) as usize;
            let Some(content) = damaged.get(chunk + 4..end + 4) else { break };
            let mut checksum = flate2::Crc::new();
            checksum.update(&content[..content.len() - 4]);
            damaged[end..end + 4].copy_from_slice(&checksum.sum().to_be_bytes());
            chunk = end + 4;
        }
        as_folder(&[("a/1.png".into(), damaged), ("b/1.png".into(), whole)], check_data);
    }

    #[test]
    fn weight_files(damage in damage(), name in select(&["plain.pth", "views.pth", "checkpoint.pth"][..])) {
        // A link to the files of `lip-models`, which a package replaces with a copy.
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/weight_files");
        let mut entries = unzipped(&folder.join(name));
        let (_, pickle) = entries.iter_mut().find(|(name, _)| name.ends_with("data.pkl")).unwrap();
        *pickle = damage.to(pickle);
        let [pth, safetensors] = [name, "expected.safetensors"].map(|name| fs::read(folder.join(name)).unwrap());
        each_as_file([zipped(&entries), damage.to(&pth), damage.to_header(&safetensors)], |path| {
            weights::read(path, DType::F32, &Device::Cpu).err().into_iter().for_each(|error| assert_names(error, path));
        });
    }

    #[test]
    fn checkpoints(damage in damage()) {
        let (spec, input) = ("mlp:1".parse::<NetworkSpec>().unwrap(), Shape::new(1, 1, 1));
        let trainer = || Trainer::new(spec.build(input, 2, 0).unwrap(), Settings::default()).unwrap();
        let whole = written(|path| trainer().checkpoint().unwrap().save(path).unwrap());
        each_as_file([damage.to(&whole), damage.to_header(&whole)], |path| match Checkpoint::load(path) {
            Ok(checkpoint) => _ = trainer().restore(&checkpoint),
            Err(error) => assert_names(error, path),
        });
        let whole = written(|path| weights::write(path, trainer().network()).unwrap());
        each_as_file([damage.to_header(&whole)], |path| _ = spec.load(path, input, DType::F32, &Device::Cpu));
    }

    #[test]
    fn parallel_text(damage in damage(), which: Index, size in proptest::option::of(0..4usize)) {
        let text = "Hi.\tGru\u{308}ß Gott!\r\n\"Say \"\"no\"\"\"\tne@@ in &amp; ja\n한\t日本\n".as_bytes();
        let check = |corpus: lip_training::Result<Corpus>| {
            let sentences = corpus.into_iter().flat_map(|corpus| [corpus.train, corpus.test]).flatten().flatten();
            sentences.for_each(|sentence| assert!(!sentence.is_empty() && !sentence.contains(['\r', '\n', '\t'])));
        };
        each_as_file([damage.to(text)], |path| check(Corpus::read_tab_separated(path, size)));
        let aligned = ["train.de", "train.en", "test.de", "test.en"].map(|name| (name.into(), text.into()));
        as_folder(&damage.to_one_of(&aligned, which), |folder| check(Corpus::read_aligned(folder, ["de", "en"], size)));
    }

    #[test]
    fn network_specs(
        damage in damage(),
        text in "(convnet|resnet18|vit|mlp):[0-9]{1,10}(,(pooling=max|init=he|(depth|heads|patch)=[0-9]{1,4})){0,2}",
        (channels, height, width) in (0..4usize, 0..13usize, 0..13usize),
    ) {
        for text in [String::from_utf8_lossy(&damage.to(text.as_bytes())).into_owned(), text] {
            if let Ok(spec) = text.parse::<NetworkSpec>() {
                prop_assert_eq!(spec.to_string().parse::<NetworkSpec>().unwrap(), spec);
                let graph = spec.graph(Shape::new(channels, height, width), 10);
                prop_assert!(graph.ok().is_none_or(|graph| graph.parameter_count() <= 1 << 30));
            }
        }
    }
}
