//! Tables for the terminal.

use anstyle::Style;
use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};

/// The widest line that is printed.
pub const WIDTH: usize = 100;
/// The spaces between two columns.
const GAP: u16 = 2;

/// A column, with its heading.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Text, which is cut to a width.
    Text(&'a str, u16),
    /// Figures, which are aligned to the right.
    Number(&'a str),
}

/// Lays out `rows` under the headings of `columns`.
pub fn table(columns: &[Column], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let headings = columns.iter().map(|(Column::Text(heading, _) | Column::Number(heading))| heading);
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_truncation_indicator("…").set_header(headings);
    for cells in rows {
        let mut row =
            comfy_table::Row::from(cells.iter().map(|cell| printable(cell).replace(['\n', '\t'], " ")));
        row.max_height(1);
        table.add_row(row);
    }
    for (column, kind) in table.column_iter_mut().zip(columns) {
        // No text holds this delimiter, so a cell is cut at its width and not at a word.
        column.set_padding((0, GAP)).set_delimiter('\0');
        match kind {
            Column::Number(_) => column.set_cell_alignment(CellAlignment::Right),
            Column::Text(_, width) => {
                column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(width + GAP)));
            }
        }
    }
    let text = table.trim_fmt();
    let (header, body) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{body}", bold(header))
}

pub fn bold(text: &str) -> String {
    let style = Style::new().bold();
    format!("{style}{text}{style:#}")
}

/// Text from a conversation, which must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Breaks a paragraph into lines that fit.
pub fn wrapped(text: &str) -> String {
    textwrap::fill(&printable(text), WIDTH)
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}
