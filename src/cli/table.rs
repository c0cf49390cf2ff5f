//! Tables for the terminal.

use std::io::{self, Write};

use super::output::text;

/// A longer cell sticks out of its column.
const WIDEST: usize = 100;

/// A column's alignment and least width. It widens to fit its cells.
#[derive(Clone, Copy)]
pub enum Column {
    Left(usize),
    Right(usize),
}

/// Rows of cells, two spaces apart. A row may stop short, and its last cell then spans the rest.
pub struct TextTable {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

impl TextTable {
    pub fn new(columns: &[Column]) -> Self {
        Self { columns: columns.into(), rows: Vec::new() }
    }

    /// Rows whose cells are all aligned left.
    pub fn of<const N: usize>(rows: &[[String; N]]) -> Self {
        let mut table = Self::new(&[Column::Left(0); N]);
        rows.iter().for_each(|row| table.row(&row.each_ref().map(String::as_str)));
        table
    }

    pub fn row(&mut self, cells: &[&str]) {
        let cells = Vec::from_iter(cells.iter().map(|cell| text(cell).into_owned()));
        let fitted = cells.len() - usize::from(cells.len() < self.columns.len());
        for (column, cell) in self.columns.iter_mut().zip(&cells[..fitted]) {
            let (Column::Left(width) | Column::Right(width)) = column;
            *width = cell.chars().count().min(WIDEST).max(*width);
        }
        self.rows.push(cells);
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.rows.iter().map(|row| {
            let spans = |at| at + 1 == row.len() && row.len() < self.columns.len();
            let cells = row.iter().enumerate().map(|(at, cell)| match self.columns[at] {
                _ if spans(at) => cell.clone(),
                Column::Left(width) => format!("{cell:<width$}  "),
                Column::Right(width) => format!("{cell:>width$}  "),
            });
            cells.collect::<String>().trim_end().to_owned()
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.lines().try_for_each(|line| writeln!(out, "{line}"))
    }
}
