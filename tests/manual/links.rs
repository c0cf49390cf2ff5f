//! Every link within the manual leads to a file, and to a heading in it.

use crate::{files, lines, read, root};

fn prose(page: &str) -> impl Iterator<Item = &str> {
    lines(page).filter_map(|(block, line)| block.is_none().then_some(line))
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page).filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let (mut broken, mut seen) = (Vec::new(), 0);
    for path in files(&root().join("docs"), "md").into_iter().chain([root().join("README.md")]) {
        let page = read(&path);
        let links = prose(&page).flat_map(|line| line.split("](").skip(1));
        for link in links.filter_map(|it| it.split(')').next()).filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&read(&target)).iter().any(|it| it == anchor);
            if !target.exists() || !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {link}", path.display()));
            }
            seen += 1;
        }
    }
    assert!(broken.is_empty() && seen > 100, "of {seen} links, these are broken: {broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = read("README.md");
    for page in files(&root().join("docs"), "md") {
        let name = page.strip_prefix(root()).unwrap().display();
        assert!(readme.contains(&format!("]({name})")), "the README has no link to {name}");
    }
}
