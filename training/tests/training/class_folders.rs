//! Folders of images.

use std::fs;

use lip_training::DataSet;
use lip_training::autodiff::Shape;
use lip_training::autodiff::tensors::to_host;
use tempfile::TempDir;

use crate::files::*;

/// A folder with a copy of a fixture at each of these paths.
fn folder(copies: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    copies.iter().for_each(|(path, name)| put(&root.path().join(path), &fs::read(fixture(name)).unwrap()));
    root
}

/// A folder with one image at each of these paths.
fn alike(paths: &[&str]) -> TempDir {
    folder(&Vec::from_iter(paths.iter().map(|&path| (path, "first.png"))))
}

/// The training images as their files have them, from 0 to 255.
fn pixels(data: &DataSet) -> Vec<f64> {
    let values = to_host(data.train.inputs()).unwrap();
    let planes = values.chunks(data.train.shape().pixels()).zip(data.moments.iter().cycle());
    let undone = planes.flat_map(|(plane, moments)| {
        plane
            .iter()
            .map(|value| (255.0 * (value * f64::from(moments.deviation) + f64::from(moments.mean))).round())
    });
    undone.collect()
}

#[test]
fn images_read_as_the_same_pixels_in_an_array() {
    for held_out in ["test", "Val"] {
        let root = folder(&[
            ("train/cat/a.png", "first.png"),
            ("train/dog/b.PNG", "second_alpha.png"),
            // It has only the second class, and the wrong ending.
            (&format!("{held_out}/dog/c.jpg"), "third_palette.png"),
            ("train/cat/._a.png", "plain.npz"),
            ("train/cat/Thumbs.db", "plain.npz"),
            ("train/__MACOSX/cat/a.png", "plain.npz"),
        ]);
        let [images, array] = [root.path(), &fixture("keras.npz")].map(|path| load(path).unwrap());
        assert_eq!((fingerprints(&images), images.classes), (fingerprints(&array), 2));
    }
}

#[test]
fn grey_stays_one_channel_unless_there_is_colour() {
    let grey = load(folder(&[("a/1.png", "first_red.png")]).path()).unwrap();
    let red = Vec::from_iter((0..30).map(f64::from));
    assert_eq!((grey.train.shape(), pixels(&grey)), (Shape::new(1, 5, 6), red.clone()));
    let mixed = load(folder(&[("a/1.png", "first_red.png"), ("b/1.png", "first.png")]).path()).unwrap();
    assert_eq!(pixels(&mixed)[..90], red.repeat(3));
}

#[test]
fn photographs_are_turned_upright() {
    let read = |name| pixels(&load(folder(&[("a/1.jpeg", name)]).path()).unwrap());
    for name in ["first_turned.jpg", "first_progressive.jpg"] {
        assert!(read(name).iter().zip(read("first.png")).all(|(found, exact)| (found - exact).abs() <= 2.0));
    }
}

#[test]
fn only_the_markers_of_the_photograph_itself_say_whether_it_is_whole() {
    let root = folder(&[("a/1.jpg", "first_turned.jpg")]);
    let (path, clean) = (root.path().join("a/1.jpg"), fingerprints(&load(root.path()).unwrap()));
    let whole = fs::read(&path).unwrap();
    put(&path, &[&whole[..], b"ftypmp42 \xff\xda a motion photo's video"].concat());
    assert_eq!(fingerprints(&load(root.path()).unwrap()), clean);

    let thumbnail = b"\xff\xef\0\x06\xff\xd8\xff\xd9";
    put(&path, &[&whole[..2], thumbnail, &whole[2..whole.len() - 3]].concat());
    assert_refused(root.path(), "cut short");
}

#[test]
fn classes_go_by_their_numbers_or_else_in_order() {
    let labels = |paths| load(alike(paths).path()).unwrap().train.labels().unwrap().to_vec();
    assert_eq!(labels(&["10/a.png", "2/a.png", "2/b.png"]), [10, 2, 2]);
    assert_eq!(labels(&["car/a.png", "train/a.png", "train/b.png"]), [0, 1, 1]);
    assert_eq!(labels(&["train/car/a.png", "train/ship/a.png"]), [0, 1]);
    let data =
        load(alike(&["train/0/a.png", "valid/0/a.png", "test/0/a.png", "test/0/b.png"]).path()).unwrap();
    assert_eq!([data.validation, data.test].map(|split| split.unwrap().count()), [1, 2]);
}

#[test]
fn faults_in_the_folders_are_named() {
    for (paths, cause) in [
        (&[][..], "JPEG or PNG"),
        (&["a.png"], "a folder for each class"),
        (&["train/a.png", "test/a.png"], "a folder for each class"),
        (&["a.png", "cat/a.png"], "only one kind"),
        (&["cat/young/a.png"], "further folders"),
        (&["cat/a.png", "cat/b.webp"], "convert it"),
        (&["cat/a.png", "notes/a.txt"], "notes: it would be a class"),
        (&["100000/a.png"], "the limit"),
        (&["train/cat/a.png", "test/dog/a.png"], "no class of that name"),
        (&["train/cat/a.png", "val/cat/a.png", "valid/cat/a.png"], "keep one"),
    ] {
        assert_refused(alike(paths).path(), cause);
    }
    assert_refused(folder(&[("a/1.png", "deep.png")]).path(), "16 bits");

    let root = alike(&["a/1.png"]);
    let second = root.path().join("a/2.png");
    image::RgbImage::new(5, 6).save(&second).unwrap();
    assert_refused(root.path(), "2.png: it is 3×6×5, but");
    for name in ["first.png", "first_turned.jpg", "first_progressive.jpg"] {
        let whole = fs::read(fixture(name)).unwrap();
        // The last 20 bytes of a PNG are checksums and its end mark.
        for len in 0..whole.len() - if name.ends_with("png") { 20 } else { 0 } {
            put(&second, &whole[..len]);
            assert_refused(root.path(), "2.png");
        }
    }
}
