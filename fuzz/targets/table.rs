//! Any text is a table or a mistake, and a table's names can be looked up.

#![no_main]

use std::sync::LazyLock;

use hookspot::symbols::Image;
use hookspot::table::{Table, Target};

static BUILT_IN: LazyLock<Table> = LazyLock::new(Table::built_in);
static IMAGE: LazyLock<Image> = LazyLock::new(|| Image::loaded("libstdc++.so.6").unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(own) = Table::parse("fuzz.toml", text) else { return };
    let mut target = Target::default();
    target.version = 8 + text.len() as u32 % 20;
    own.select(&target).hooks().iter().take(2).for_each(|row| drop(row.resolve(&IMAGE)));
    let mut table = BUILT_IN.clone();
    table.overlay(own);
    (table.flags(), table.select(&target));
});
