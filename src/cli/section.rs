//! A part of the report for a probe: a title, some words and tables that sort and search.

use serde::Serialize;

#[derive(Serialize)]
pub struct Section {
    pub title: String,
    /// Paragraphs of plain text.
    pub notes: Vec<String>,
    pub tables: Vec<Table>,
}

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub columns: Vec<&'static str>,
    /// Each row is an array of strings and numbers, one for each column: `json!([name, 3.5])`.
    /// An id is a string, so that it is shown and found as it is typed.
    pub rows: Vec<serde_json::Value>,
    /// Says how many rows are left out, if any are.
    pub note: Option<String>,
}
