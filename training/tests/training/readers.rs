//! CIFAR and IDX files.

use std::assert_matches;
use std::fs;

use lip_training::autodiff::{Shape, tensors};
use lip_training::{Error, Source, fingerprint};

use crate::files::*;

#[test]
fn cifar_10_is_split_and_standardised_with_the_authors_constants() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("cifar-10-batches-bin");
    fs::create_dir(&folder).unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let records = |start| cifar_records(start..start + 20, |number| vec![number % 10]);
    (0..5).for_each(|batch| write(&format!("data_batch_{}.bin", batch + 1), &records(batch * 20)));
    write("test_batch.bin", &records(0));

    let data = Source::from("CIFAR-10".to_owned()).load(root.path()).unwrap();
    let mut numbers = Vec::new();
    for examples in [&data.train, data.validation.as_ref().unwrap()] {
        for (image, &label) in
            tensors::to_host(examples.inputs()).unwrap().chunks(3072).zip(examples.labels().unwrap())
        {
            assert!(
                (image[1024] + 0.4822 / 0.1994).abs() < 1e-5
                    && (image[3071] - (1.0 - 0.4465) / 0.2010).abs() < 1e-5
            );
            numbers.push(((image[0] * 0.2023 + 0.4914) * 255.0).round() as u32);
            assert_eq!(numbers.last().unwrap() % 10, label);
        }
    }
    numbers.sort_unstable();
    assert_eq!((data.train.count(), numbers), (98, (0..100).collect()));

    write("data_batch_3.bin", &records(0)[..5000]);
    assert_refused(&folder, "data_batch_3.bin: its 5000 bytes");
    write("data_batch_3.bin", &records(0)[..3073]);
    assert_refused(&folder, "cut short");
    write("data_batch_3.bin", &cifar_records(0..20, |number| vec![number]));
    assert_refused(&folder, "record 10 has label 10");
    assert!(Source::Cifar100.load(root.path()).unwrap_err().to_string().contains("cifar-100-binary.tar.gz"));
}

#[test]
fn cifar_100_takes_the_fine_label() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["train.bin", "test.bin"] {
        fs::write(folder.path().join(name), cifar_records(0..3, |number| vec![19, 97 + number])).unwrap();
    }
    let data = load(folder.path()).unwrap();
    assert_eq!((data.classes, data.train.labels().unwrap()), (100, &[97, 98, 99][..]));
    assert!((tensors::to_host(data.train.inputs()).unwrap()[0] + 0.5071 / 0.2009).abs() < 1e-5);
}

#[test]
fn idx_files_read_the_same_plain_or_gzipped() {
    let (plain, packed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for (name, bytes) in idx_files() {
        fs::write(packed.path().join(format!("{name}.gz")), gzipped(&bytes)).unwrap();
        fs::write(plain.path().join(name), bytes).unwrap();
    }
    let [data, same] = [&plain, &packed].map(|folder| load(folder.path()).unwrap());
    assert_eq!(tensors::to_host(data.train.inputs()).unwrap(), [-1.0, 1.0, 1.0, -1.0]);
    assert_eq!(
        (data.train.shape(), data.train.labels().unwrap(), data.classes),
        (Shape::new(1, 1, 2), &[4, 1][..], 5)
    );
    assert_eq!(fingerprint(&data.train).unwrap(), fingerprint(&same.train).unwrap());

    for (folder, name) in [(&plain, "train-images-idx3-ubyte"), (&packed, "train-images-idx3-ubyte.gz")] {
        let (path, whole) = (folder.path().join(name), fs::read(folder.path().join(name)).unwrap());
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert_refused(folder.path(), "cut short");
        }
    }
    fs::write(plain.path().join("train-images-idx3-ubyte"), [&[0, 0, 8, 3][..], &[255; 12]].concat())
        .unwrap();
    assert_refused(plain.path(), "past the limit");
}

#[test]
fn idx_files_are_found_under_their_usual_names() {
    let variants: [fn(&str) -> String; 5] = [
        |name| format!("mnist/{}", name.replace("-idx", ".idx")),
        |name| format!("mnist/emnist-digits-{}", name.replace("t10k", "test")),
        // Unpacked by a browser that kept the ending.
        |name| format!("mnist/{name}.gz"),
        |name| format!("mnist/{}", name.to_uppercase()),
        |name| format!("MNIST/raw/{name}"),
    ];
    for rename in variants {
        let root = tempfile::tempdir().unwrap();
        idx_files().iter().for_each(|(name, bytes)| put(&root.path().join(rename(name)), bytes));
        put(&root.path().join("mnist/._train-images-idx3-ubyte"), b"macOS");
        assert_eq!(Source::Mnist.load(root.path()).unwrap().test.unwrap().labels().unwrap(), [4, 1]);
    }
}

#[test]
fn only_gzipped_idx_files_may_be_completed_by_a_download() {
    let root = tempfile::tempdir().unwrap();
    let (folder, [(name, bytes), ..]) = (root.path().join("mnist"), idx_files());
    put(&folder.join(format!("{name}.gz")), &gzipped(&bytes));
    assert_matches!(Source::Mnist.load(root.path()), Err(Error::MissingDataSet { .. }));
    put(&folder.join(&name), &bytes);
    assert!(Source::Mnist.load(root.path()).unwrap_err().to_string().contains("has no train-labels"));
    put(&folder.join(format!("other-{name}")), &bytes);
    assert_refused(&folder, "keep one data set");
}

#[test]
fn packed_cifar_reads_as_the_unpacked_files() {
    let root = tempfile::tempdir().unwrap();
    let entries = cifar_100_files();
    entries.iter().for_each(|(name, bytes)| put(&root.path().join("unpacked").join(name), bytes));
    let expected = fingerprints(&load(&root.path().join("unpacked")).unwrap());
    let (archive, packed) = (root.path().join("cifar-100-binary.tar.gz"), gzipped(&tarred(&entries)));
    for bytes in [&tarred(&entries), &packed] {
        put(&archive, bytes);
        for data in [load(&archive), load(root.path()), Ok(Source::Cifar100.load(root.path()).unwrap())] {
            assert_eq!(fingerprints(&data.unwrap()), expected);
        }
    }
    for len in 0..packed.len() {
        put(&archive, &packed[..len]);
        assert_refused(&archive, "cut short");
    }
    let mut wrong_checksum = packed.clone();
    wrong_checksum[packed.len() - 6] ^= 1;
    for (bytes, cause) in [
        (wrong_checksum, "damaged"),
        (tarred(&entries[..1]), "holds no test.bin"),
        (tarred(&[&entries[..], &entries].concat()), "train.bin twice"),
        (tarred(&[("cats/1.png".into(), vec![])]), "unpack it"),
    ] {
        put(&archive, &bytes);
        assert_refused(&archive, cause);
    }
}

#[test]
fn archive_entries_that_point_outside_are_never_written() {
    let root = tempfile::tempdir().unwrap();
    let mut entries = cifar_100_files().to_vec();
    let outside = ["../escaped".into(), root.path().join("absolute").display().to_string()];
    entries.extend(outside.map(|name| (name, vec![1])));
    let folder = root.path().join("data");
    put(&folder.join("cifar-100-binary.tar.gz"), &gzipped(&tarred(&entries)));
    assert_eq!(Source::Cifar100.load(&folder).unwrap().train.count(), 3);
    assert_eq!([root.path(), &folder].map(|folder| fs::read_dir(folder).unwrap().count()), [1, 1]);
}

#[test]
fn cifars_python_edition_gets_advice() {
    let root = tempfile::tempdir().unwrap();
    let (name, pickle) = ("cifar-10-batches-py/data_batch_1", b"\x80\x02}q\x01(U\x0bbatch_label");
    put(&root.path().join(name), pickle);
    put(&root.path().join("renamed.tgz"), &gzipped(&tarred(&[(name.into(), pickle.into())])));
    for path in ["", "cifar-10-batches-py", name, "renamed.tgz"] {
        assert_refused(&root.path().join(path), "Python edition");
        assert_refused(&root.path().join(path), "give the name cifar10");
    }
}
