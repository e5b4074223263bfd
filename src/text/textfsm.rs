//! Parsing text into records with a TextFSM template.

use std::path::Path;

use textfsm_core::{ListItem, Template, Value as Cell};

use crate::value::{Error, Map, Result, Value};

/// Returns a list with a mapping for each record. The keys are the template's value names, in their original case.
pub(crate) fn parse(template: &Path, text: &str) -> Result<Value> {
    let to_error =
        |cause: &dyn std::fmt::Display| Error::new(format!("the TextFSM template `{}`: {cause}", template.display()));
    let source = std::fs::read_to_string(template).map_err(|cause| to_error(&cause))?;
    let machine = Template::parse_str(source.trim_start_matches('\u{feff}')).map_err(|cause| to_error(&cause))?;
    let records = machine.parser().parse_text(text).map_err(|cause| to_error(&cause))?;
    let names = machine.header();
    Ok(records
        .into_iter()
        .map(|cells| names.iter().copied().zip(cells.into_iter().map(cell_to_value)).collect::<Map>())
        .collect())
}

fn cell_to_value(cell: Cell) -> Value {
    let convert_item = |item| match item {
        ListItem::String(text) => Value::from(text),
        ListItem::Dict(fields) => std::collections::BTreeMap::from_iter(fields).into_iter().collect::<Map>().into(),
    };
    match cell {
        Cell::Empty => "".into(),
        Cell::Single(text) => text.into(),
        Cell::List(items) => items.into_iter().map(convert_item).collect(),
    }
}
