//! How names and patterns match.

use std::sync::LazyLock;

use hookspot::symbols::{Error, Image, Symbol};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{build, native};

struct Fixture {
    loaded: Image,
    on_disk: Image,
    /// The output of `nm` and of `nm -C`.
    listings: [String; 2],
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let folder = native::scratch();
    let path = build(folder.path(), "libnames.so", &[]);
    let listings =
        ["--no-demangle", "-C"].map(|it| native::run("nm", &[&it, &"--defined-only", &path]));
    Fixture { loaded: native::load(&path), on_disk: Image::open(&path).unwrap(), listings }
});

fn names(pattern: &str) -> Vec<String> {
    let mut names: Vec<_> = FIXTURE.on_disk.matching(pattern).iter().map(Symbol::name).collect();
    names.sort();
    names
}

#[test]
fn every_name_that_nm_prints_is_found_at_its_address() {
    let image = &FIXTURE.on_disk;
    let lines = FIXTURE.listings.iter().flat_map(|it| it.lines());
    // Linker marks such as `_end` may lie between segments.
    let lines = lines.filter(|it| !it.contains(".cold") && !it[19..].starts_with("__"));
    let found = lines.map(|line| {
        let (address, name) = (usize::from_str_radix(&line[..16], 16).unwrap(), &line[19..]);
        let symbol = image.find(name).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(symbol.address, address, "{name}");
        assert!(symbol.mangled() == name || symbol.name() == name, "{name}: {}", symbol.name());
    });
    assert!(found.count() > 80);
}

#[test]
fn a_name_may_be_written_loosely() {
    let visit = "Closure<(Barrier)0, (Mark)1, true>::visit(Thing**)";
    for (written, meant) in [
        ("Shape::sides", "Shape::sides() const"),
        ("Shape::sides()", "Shape::sides() const"),
        ("Shape::corners(void)", "Shape::corners()"),
        ("  Shape :: scale ( Thing * ) ", "Shape::scale(Thing*)"),
        ("Shape::Shape", "Shape::Shape(int)"),
        ("Shape::operator()", "Shape::operator()(int)"),
        ("Shape::operator<", "Shape::operator<(Shape const&)"),
        ("Closure<(Barrier)0,(Mark)1,true>::visit", visit),
        ("Closure<*true>::v*", visit),
        ("*::corners", "Shape::corners()"),
        ("*::secret", "(anonymous namespace)::secret(int)"),
        ("vtable*Shape", "vtable for Shape"),
        ("_ZN5Shape7corn*", "Shape::corners()"),
        ("convert<Thing*>", "unsigned int convert<Thing*>(Thing*)"),
        ("unsigned int convert<Thing**>", "unsigned int convert<Thing**>(Thing**)"),
        ("sized<42ul>", "void sized<42ul>()"),
        ("plain_*", "plain_local"),
    ] {
        let found = FIXTURE.on_disk.find(written).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(found.name(), meant);
    }
}

#[test]
fn overloads_and_wildcards_match_several() {
    let overloads = ["Shape::scale(Thing*)", "Shape::scale(Thing**)", "Shape::scale(int)"];
    assert_eq!(names("Shape::scale"), overloads);
    assert_eq!(names("Sh*::sc*(Thing*)"), overloads[..1]);
    assert_eq!(names("vtable for Closure<(Barrier)0, (Mark)1*>").len(), 2);
    assert_eq!(names("Closure<*>::table").len(), 3);
    let error = FIXTURE.on_disk.find("Shape::scale").unwrap_err();
    assert!(matches!(error, Error::Ambiguous { candidates, .. } if candidates.len() == 3));
    for absent in ["scale", "Shape::scal", "Shape::scale(long)", "exported(int)", ""] {
        assert!(matches!(FIXTURE.on_disk.find(absent), Err(Error::NotFound(_))), "{absent}");
    }
}

#[test]
fn clones_match_only_when_asked_for_and_cold_parts_never() {
    assert_eq!(names("split*"), ["split(int)"]);
    for clone in
        ["split [clone .part.0]", "split(int) [clone *]", "split.part*", "_ZL5spliti.part.0"]
    {
        assert_eq!(names(clone), ["split(int) [clone .part.0]"], "{clone}");
    }
    assert!(names("_ZL5spliti.cold").is_empty());
}

#[test]
fn near_names_are_suggested() {
    for slip in ["Shape::cornres", "Shap::corners", "corners", "shape::Corners"] {
        assert_eq!(FIXTURE.on_disk.suggest(slip)[0], "Shape::corners()", "{slip}");
    }
    assert!(FIXTURE.on_disk.suggest("Zzyzx::qwerty").is_empty());
}

#[test]
fn an_image_on_disk_is_the_loaded_one_at_base_zero() {
    let Fixture { loaded, on_disk, .. } = &*FIXTURE;
    let base = loaded.range().start;
    assert_eq!(on_disk.range(), 0..loaded.range().len());
    for (vtable, last) in
        [("vtable for Shape", "Shape::corners"), ("vtable for Public", "Public::only")]
    {
        for (image, base) in [(loaded, base), (on_disk, 0)] {
            let (vtable, function) = (image.find(vtable).unwrap(), image.find(last).unwrap());
            assert_eq!(function.address - base, on_disk.find(last).unwrap().address);
            assert_eq!(image.slots(&vtable).last(), Some(&function.address));
            assert_eq!((vtable.is_function(), function.is_function()), (false, true));
            assert_eq!(image.at(function.address + function.size - 1), Some(function.clone()));
            assert_eq!(image.read(function.address, 4), on_disk.read(function.address - base, 4));
            assert_eq!(image.read(image.range().end - 1, 2), None);
            assert_eq!(image.read(usize::MAX, 2), None);
        }
    }
    crate::assert_resolves(loaded);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn a_wildcard_may_replace_any_part_before_the_parameters(
        symbol in any::<prop::sample::Index>(),
        ends in any::<[prop::sample::Index; 2]>(),
    ) {
        static ALL: LazyLock<Vec<Symbol>> = LazyLock::new(|| FIXTURE.on_disk.matching("*"));
        let symbol = symbol.get(&ALL);
        let name = symbol.name();
        let name = name.trim_start_matches("unsigned int ").trim_start_matches("void ");
        let head = name.rfind('(').filter(|_| symbol.is_function()).unwrap_or(name.len());
        let [a, b] = ends.map(|it| it.index(head + 1));
        let pattern = format!("{}*{}", &name[..a.min(b)], &name[a.max(b)..]);
        let found = FIXTURE.on_disk.matching(&pattern);
        prop_assert!(found.iter().any(|it| it.address == symbol.address), "{pattern}: {name}");
    }

    #[test]
    fn any_text_is_a_pattern(text in r"(Shape|operator|_Z|const|\[clone|é|[ *:<>()\[\].@&0-9]){0,12}") {
        let image = &FIXTURE.on_disk;
        prop_assert!(image.find(&text).is_err() || !image.matching(&text).is_empty());
        prop_assert!(image.suggest(&text).len() <= 5);
    }
}
