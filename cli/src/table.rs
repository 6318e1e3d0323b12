//! Tables for the terminal.

use anstyle::Style;
use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};

/// The widest line that is printed.
pub const WIDTH: usize = 100;

/// Lays out `rows` under `header`. A column is `(name, width)`: text is cut to its width, and 0 means a number.
pub fn table(header: &[(&str, u16)], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_truncation_indicator("…")
        .set_header(header.iter().map(|(name, _)| name));
    for cells in rows {
        let mut row =
            comfy_table::Row::from(cells.iter().map(|cell| printable(cell).replace(['\n', '\t'], " ")));
        row.max_height(1);
        table.add_row(row);
    }
    for (column, &(_, width)) in table.column_iter_mut().zip(header) {
        column.set_padding((0, 2)).set_delimiter('\0');
        match width {
            0 => column.set_cell_alignment(CellAlignment::Right),
            _ => drop(column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(width + 2)))),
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
