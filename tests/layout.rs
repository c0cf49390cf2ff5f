//! The shape of the source, such as that its files and folders import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root, such as `["agent", "control"]`.
type Module = Vec<String>;
/// The text of each module that is a file.
type Sources = BTreeMap<Module, String>;

fn read(folder: &Path, module: &Module, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let mut module = module.clone();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name != "mod" {
            module.push(name.to_owned());
        }
        if path.is_dir() {
            read(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

fn all_sources() -> Sources {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut sources);
    sources
}

#[test]
fn only_arch_knows_instructions_and_registers() {
    let sources = all_sources();
    let marks = [
        "iced_x86",
        "dynasm",
        " asm!",
        "::asm!",
        "arch::x86_64",
        "arch::aarch64",
        "target_feature",
    ];
    let knowing = sources.iter().filter(|(_, text)| marks.iter().any(|mark| text.contains(mark)));
    let (inside, outside): (Vec<_>, Vec<_>) = (knowing.map(|(module, _)| module.join("/")))
        .partition(|path| path.starts_with("arch/") || path.starts_with("probes/barriers/"));
    assert!(!inside.is_empty() && outside.is_empty(), "{outside:?}");
}

/// Counts the statements such as `a.then(|| b);`, which throw away the option that they make.
fn thens_for_effect(code: TokenStream) -> usize {
    let tokens = Vec::from_iter(code);
    let is_one = |statement: &&[TokenTree]| {
        let words = Vec::from_iter(statement.iter().map(|it| it.to_string()));
        let is_used = words.iter().any(|it| ["=", "return", "break"].contains(&&**it));
        !is_used && matches!(&words[..], [.., name, _, end] if name == "then" && end == ";")
    };
    let within = tokens.iter().map(|token| match token {
        TokenTree::Group(group) => thens_for_effect(group.stream()),
        _ => 0,
    });
    let statements =
        tokens.split_inclusive(|it| matches!(it, TokenTree::Punct(it) if it.as_char() == ';'));
    statements.filter(is_one).count() + within.sum::<usize>()
}

#[test]
fn a_conditional_effect_is_written_with_if() {
    let count = |text: &str| thens_for_effect(text.parse().unwrap());
    assert_eq!(count("fn f() { (a == b).then(|| g()); let c = a.then(g); d = a.then(g); }"), 1);
    let mut sources = all_sources();
    sources.retain(|_, text| count(text) > 0);
    assert!(sources.is_empty(), "{:?}", sources.keys());
}

/// Finds the files that one file names, in `use` or in any other path. Its unit tests do not count.
struct Imports<'a> {
    sources: &'a Sources,
    /// The modules that `use` has brought into scope.
    in_scope: BTreeMap<String, Module>,
    files: BTreeSet<Module>,
}

impl Imports<'_> {
    fn scan(&mut self, module: &Module, code: TokenStream) {
        let tokens = Vec::from_iter(code);
        let mut rest = &tokens[..];
        while let [first, others @ ..] = rest {
            rest = match rest {
                [TokenTree::Ident(word), TokenTree::Ident(name), TokenTree::Group(body), ..]
                    if word == "mod" =>
                {
                    if name != "tests" {
                        self.scan(&[&module[..], &[name.to_string()]].concat(), body.stream());
                    }
                    &rest[3..]
                }
                [TokenTree::Punct(_), TokenTree::Group(it), item @ ..]
                    if it.to_string().replace(' ', "") == "[cfg(test)]" =>
                {
                    item.splitn(2, ends_item).nth(1).unwrap_or_default()
                }
                // A macro's `$crate::` is how its callers reach an item, not how this file does.
                [TokenTree::Punct(it), TokenTree::Ident(_), ..] if it.as_char() == '$' => {
                    expand(Vec::new(), others, &mut Vec::new())
                }
                // Visibility, as in `pub(in crate::agent)`.
                [TokenTree::Ident(word), TokenTree::Group(_), ..] if word == "pub" => &rest[2..],
                [TokenTree::Ident(_), ..] if after_colons(others).is_some() => {
                    let mut paths = Vec::new();
                    let rest = expand(Vec::new(), rest, &mut paths);
                    paths.iter().for_each(|path| self.note(module, path));
                    rest
                }
                _ => {
                    if let TokenTree::Group(group) = first {
                        self.scan(module, group.stream());
                    }
                    others
                }
            };
        }
    }

    fn note(&mut self, module: &Module, path: &[String]) {
        let mut target = module.clone();
        for (index, name) in path.iter().enumerate() {
            match (&**name, self.in_scope.get(name)) {
                ("crate", _) => target.clear(),
                ("super", _) => drop(target.pop()),
                ("self", _) => {}
                (_, Some(imported)) if index == 0 => target = imported.clone(),
                _ => target.push(name.clone()),
            }
        }
        if self.sources.contains_key(&target) {
            self.in_scope.insert(target.last().unwrap().clone(), target.clone());
        }
        while !self.sources.contains_key(&target) && target.pop().is_some() {}
        self.files.insert(target);
    }
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => token.to_string() == ";",
    }
}

fn after_colons(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let (colons, rest) = tokens.split_at_checked(2)?;
    colons
        .iter()
        .all(|it| matches!(it, TokenTree::Punct(it) if it.as_char() == ':'))
        .then_some(rest)
}

/// Adds each path of the tree that `tokens` start with, such as `a::{b, c::d}`, and gives the rest.
fn expand<'a>(mut path: Module, tokens: &'a [TokenTree], all: &mut Vec<Module>) -> &'a [TokenTree] {
    let rest = match tokens {
        [TokenTree::Ident(name), rest @ ..] => {
            path.push(name.to_string());
            match after_colons(rest) {
                Some(rest) => return expand(path, rest, all),
                None => rest,
            }
        }
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            let inner = Vec::from_iter(group.stream());
            let is_comma = |it: &_| matches!(it, TokenTree::Punct(it) if it.as_char() == ',');
            for branch in inner.split(is_comma).filter(|branch| !branch.is_empty()) {
                expand(path.clone(), branch, all);
            }
            return rest;
        }
        rest => rest,
    };
    all.push(path);
    rest
}

/// For each file or folder, the others in the same folder that it imports, and one import that shows it.
/// A folder stands for all that is in it, and its `mod.rs` is one of its files.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn import_graph(sources: &Sources) -> Graph {
    let mut graph = Graph::new();
    for (module, text) in sources {
        let mut imports = Imports { sources, in_scope: BTreeMap::new(), files: BTreeSet::new() };
        imports.scan(module, text.parse().unwrap());
        for file in imports.files.iter().filter(|&file| file != module) {
            let shared = module.iter().zip(file).take_while(|(a, b)| a == b).count();
            let member = |path: &Module| match path.get(..=shared) {
                Some(member) => member.join("/"),
                None => path.join("/") + "/mod",
            };
            let import = format!("{} -> {}", module.join("::"), file.join("::"));
            graph.entry(member(module)).or_default().entry(member(file)).or_insert(import);
        }
    }
    graph
}

/// Circles of imports, each as `a -> b, b -> a`. There are none once all their imports are gone.
fn find_circles(sources: &Sources) -> Vec<String> {
    let mut graph = import_graph(sources);
    let mut circles = Vec::new();
    loop {
        // Once those that import none of the others are gone, any walk runs into a circle.
        while let Some(leaf) =
            graph.keys().find(|&file| graph[file].keys().all(|it| !graph.contains_key(it))).cloned()
        {
            graph.remove(&leaf);
        }
        let Some(first) = graph.keys().next() else { return circles };
        let mut walk = vec![first.clone()];
        let start = loop {
            let last = &graph[walk.last().unwrap()];
            let next = last.keys().find(|&it| graph.contains_key(it)).unwrap();
            let start = walk.iter().position(|file| file == next);
            walk.push(next.clone());
            if let Some(start) = start {
                break start;
            }
        };
        let imports = (walk[start..].windows(2))
            .map(|pair| graph.get_mut(&pair[0]).unwrap().remove(&pair[1]).unwrap());
        circles.push(Vec::from_iter(imports).join(", "));
    }
}

fn module(path: &str) -> Module {
    path.split('/').map(String::from).collect()
}

#[test]
fn files_and_folders_do_not_import_each_other_in_circles() {
    let circles = find_circles(&all_sources());
    assert!(circles.is_empty(), "\n{}", circles.join("\n"));
}

fn circles_among(files: &[(&str, &str)]) -> Vec<String> {
    find_circles(&files.iter().map(|&(path, text)| (module(path), text.to_owned())).collect())
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let circles = |top: &str, a: &str, c: &str| {
        circles_among(&[("top", top), ("top/a", a), ("top/b", "pub mod c;"), ("top/b/c", c)])
    };
    let back = "use crate::top::{a::{self, A}};";
    for forth in
        ["use super::b::c::*;", "fn f() { super::b::c::g() }", "use super::b; type T = b::c::C;"]
    {
        let [circle] = &circles("", forth, back)[..] else { panic!("{forth}") };
        assert!(circle.starts_with("top::a -> top::b") && circle.ends_with("top::b::c -> top::a"));
        assert!(circles("", forth, "").is_empty());
    }
    assert_eq!(circles("pub use a::A;", "use super::Top;", ""), ["top::a -> top, top -> top::a"]);
    assert!(circles("mod a;", "use super::Top;", "").is_empty());
    assert!(circles("", "// super::b::c\nmod tests { use crate::top::b::c; }", back).is_empty());
    let for_tests = "#[cfg(test)] fn f() { super::b::c::g() }";
    assert!(circles("", for_tests, back).is_empty());
    assert_eq!(circles("", &format!("{for_tests} use super::b::c::C;"), back).len(), 1);
}

#[test]
fn a_circle_of_folders_needs_no_circle_of_files() {
    let (one, two) = (("a/one", "use crate::b::one::B;"), ("b/two", "use crate::a::two::A;"));
    let circles = circles_among(&[one, ("a/two", ""), ("b/one", ""), two]);
    assert_eq!(circles, ["a::one -> b::one, b::two -> a::two"]);
}
