//! Printing: tables for people, and JSON for scripts.

use std::io::{ErrorKind, Write};

use comfy_table::{ContentArrangement, Table, presets::NOTHING};
use serde_json::Value;

/// Whoever was reading, such as `head`, has had enough.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

/// Other people's text must not reach a terminal as its commands.
pub fn printable(text: &str) -> String {
    let is_command = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_command, "\u{fffd}")
}

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        outcome => Ok(outcome?),
    }
}

pub fn text(text: &str) -> anyhow::Result<()> {
    write(format!("{}\n", printable(text.trim_end())).as_bytes())
}

pub fn json(value: &Value) -> anyhow::Result<()> {
    write(format!("{value}\n").as_bytes())
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Format {
    pub fn either(self, value: &Value, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        if self.json { json(value) } else { text(&for_people()) }
    }

    /// `columns` are headings, each with the JSON pointer to its cells. Only the last is wrapped, so ids stay whole.
    pub fn table(self, rows: &Value, columns: &[(&str, &str)]) -> anyhow::Result<()> {
        self.either(rows, || {
            let mut table = Table::new();
            table.load_style(NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
            table.set_header(columns.iter().map(|(heading, _)| heading));
            for row in items(rows) {
                table.add_row(
                    columns.iter().map(|(_, pointer)| printable(&row.pointer(pointer).map(cell).unwrap_or_default())),
                );
            }
            for (n, column) in table.column_iter_mut().enumerate() {
                let least = comfy_table::ColumnConstraint::LowerBoundary(comfy_table::Width::Fixed(40));
                column.set_padding((0, 2)).set_constraint(if n + 1 < columns.len() {
                    comfy_table::ColumnConstraint::ContentWidth
                } else {
                    least
                });
            }
            if items(rows).is_empty() { "None.".into() } else { table.trim_fmt() }
        })
    }
}
