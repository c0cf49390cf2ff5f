//! Recognises the entries of maps by their fields, for any library.

/// The fields in which a class has a key and a value, or an array of each.
#[derive(Clone, Copy)]
pub struct Pair<F> {
    pub key: F,
    pub value: F,
    /// Whether an instance is one entry, unless it is a table.
    pub may_be_entry: bool,
    /// Whether an instance is a whole map, if the fields have two arrays of one length.
    pub may_be_table: bool,
}

impl<F: Copy> Pair<F> {
    /// `fields` are all the instance fields of the class, inherited ones included.
    pub fn of<'a>(class: &str, fields: impl Iterator<Item = (&'a str, F)> + Clone) -> Option<Self> {
        // Scala puts the name of the class before that of a private field.
        let plain = |name: &'a str| name.rsplit('$').next().unwrap_or(name).trim_start_matches('_');
        let fields = fields.map(|(name, field)| (plain(name), field));
        let shortest = |start: &str| {
            let named = fields.clone().filter(|it| it.0.starts_with(start) && it.0 != "keySet");
            named.min_by_key(|it| (it.0.len(), it.0))
        };
        // A thread's values are told apart by the fields that have their `ThreadLocal`s.
        let is_thread_local = class.starts_with("java.lang.ThreadLocal$");
        let weak_key = || shortest("referent").filter(|_| !is_thread_local);
        let ((name, key), (_, value)) = (shortest("key").or_else(weak_key)?, shortest("val")?);
        let is_node = class.ends_with("Node") || class.ends_with("Entry");
        let may_be_entry = name == "key" || name == "referent";
        Some(Self { key, value, may_be_entry, may_be_table: !is_node })
    }
}
