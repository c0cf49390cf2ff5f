//! Finds the rows of a user's table that can have no effect on any VM, as after a typing mistake.

use super::Table;

impl Table {
    /// A line for each row that names something which neither this table nor `base` has.
    pub(crate) fn unmatched(&self, base: &Table) -> Vec<String> {
        let hooks = || base.all_hooks().chain(self.all_hooks()).filter(|row| row.enabled);
        let is_hook = |name: &str| hooks().any(|row| row.name == name);
        let is_probe = |name: &str| name == "user" || base.all_hooks().any(|row| row.probe == name);
        let mut lines = Vec::new();
        let mut note = |sort: &str, name: &str, why: &str| {
            lines.push(format!("the table's {sort} {name:?} matches nothing: {why}"));
        };
        for rows in &self.layers {
            for row in &rows.hooks {
                if !row.enabled && !is_hook(&row.name) {
                    note("hook", &row.name, "there is no hook of that name to take away");
                } else if row.enabled && !is_probe(&row.probe) {
                    note("hook", &row.name, &format!("no probe is called {:?}", row.probe));
                }
            }
            for row in rows.symbols.iter().filter(|row| !base.has_symbol(&row.name)) {
                note("symbol", &row.name, "no probe reads a symbol of that name");
            }
            for row in rows.values.iter().filter(|row| !base.has_value(&row.name)) {
                if !row.name.strip_suffix(".receivers").is_some_and(is_hook) {
                    note("value", &row.name, "no probe reads a value of that name");
                }
            }
            for row in rows.toggles.iter().filter(|it| hooks().all(|hook| hook.group != it.name)) {
                note("toggle", &row.name, "no hook has that group");
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn every_built_in_row_matches_something() {
        assert_eq!(Table::built_in().unmatched(&Table::built_in()), [""; 0]);
    }
}
