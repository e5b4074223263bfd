//! Text as records, by a TextFSM template.

use std::path::Path;

use textfsm_core::{ListItem, Template, Value as Cell};

use crate::value::{Error, Map, Result, Value};

/// A mapping for each record, with the template's names as they are written.
pub fn parse(template: &Path, text: &str) -> Result<Value> {
    let fault =
        |cause: &dyn std::fmt::Display| Error::new(format!("the TextFSM template `{}`: {cause}", template.display()));
    let source = std::fs::read_to_string(template).map_err(|cause| fault(&cause))?;
    let machine = Template::parse_str(source.trim_start_matches('\u{feff}')).map_err(|cause| fault(&cause))?;
    let records = machine.parser().parse_text(text).map_err(|cause| fault(&cause))?;
    let names = machine.header();
    Ok(records
        .into_iter()
        .map(|cells| names.iter().copied().zip(cells.into_iter().map(value)).collect::<Map>())
        .collect())
}

fn value(cell: Cell) -> Value {
    let item = |item| match item {
        ListItem::String(text) => Value::from(text),
        ListItem::Dict(fields) => std::collections::BTreeMap::from_iter(fields).into_iter().collect::<Map>().into(),
    };
    match cell {
        Cell::Empty => "".into(),
        Cell::Single(text) => text.into(),
        Cell::List(items) => items.into_iter().map(item).collect(),
    }
}
