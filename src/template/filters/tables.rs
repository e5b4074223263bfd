//! Filters for CSV and INI text, and for tables that TextFSM parses.

use configparser::ini::Ini;
use itertools::Itertools;

use super::{Filter, PluginCall, input};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::text::textfsm;
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["community.general.from_csv"], &["dialect", "fieldnames", "delimiter", "skipinitialspace"], from_csv),
    Filter::new(&["community.general.from_ini"], &[], from_ini),
    Filter::new(&["community.general.to_ini"], &[], to_ini),
    Filter::new(&["ansible.netcommon.parse_cli_textfsm"], &["template"], parse_cli_textfsm),
];

fn parse_cli_textfsm(value: &Value, call: &PluginCall) -> Result<Value> {
    textfsm::parse(&call.scope.find_file("templates", call.required_text("template")?)?, input::text(value)?)
}

pub(crate) fn csv_rows(text: &str, delimiter: &str) -> Result<Vec<csv::StringRecord>> {
    let &[delimiter] = delimiter.as_bytes() else {
        return Err(Error::new(format!("`delimiter` must be one ASCII character, not `{delimiter}`")));
    };
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    reader.into_records().try_collect().map_err(|cause| Error::new(format!("the text is not valid CSV: {cause}")))
}

fn from_csv(value: &Value, call: &PluginCall) -> Result<Value> {
    let usual = if call.choice("dialect", &["excel", "excel-tab", "unix"])? == "excel-tab" { "\t" } else { "," };
    let mut text = input::text(value)?.to_owned();
    let delimiter = call.text_or("delimiter", usual)?;
    if call.flag("skipinitialspace", false) {
        let quoted_or_spaced = format!(r#"(?m)("[^"]*")|(^|{}) +"#, PythonRegex::escape(delimiter));
        (text, _) = PythonRegex::new(&quoted_or_spaced, RegexFlags::default())?.replace(&text, r"\1\2", 0)?;
    }
    let rows = csv_rows(&text, delimiter)?;
    let mut rows = rows.iter().map(|row| row.iter().map(Value::from).collect_vec());
    let names = match call.get("fieldnames") {
        Some(names) => input::list(names)?.to_vec(),
        None => rows.next().unwrap_or_default(),
    };
    let record = |row: Vec<Value>| {
        let mut record: Map = names.iter().enumerate().map(|(index, name)| (name, row.get(index))).collect();
        if row.len() > names.len() {
            record.insert(Value::Null, row[names.len()..].to_vec());
        }
        record
    };
    Ok(rows.map(record).collect())
}

/// Parses INI text into its sections. Each section has the entries of `DEFAULT` before its own. A key without a value
/// maps to null.
pub(crate) fn ini_sections(text: &str) -> Result<Map> {
    const DEFAULT: &str = "DEFAULT";
    let mut ini = Ini::new_cs();
    ini.set_default_section(DEFAULT);
    ini.set_inline_comment_symbols(Some(&[]));
    ini.set_multiline(true);
    let sections =
        ini.read(text.to_owned()).map_err(|cause| Error::new(format!("the text is not valid INI: {cause}")))?;
    let entries = |name: &str| sections.get(name).into_iter().flatten().map(|(key, value)| (key, value.as_ref()));
    Ok(sections.keys().map(|name| (name, Map::from_iter(entries(DEFAULT).chain(entries(name))))).collect())
}

fn from_ini(value: &Value, _: &PluginCall) -> Result<Value> {
    ini_sections(input::text(value)?).map(Value::from)
}

fn to_ini(value: &Value, _: &PluginCall) -> Result<Value> {
    let section = |(name, entries): (&Value, &Value)| {
        let line = |(key, value): (&Value, &Value)| format!("{key} = {}\n", value.to_string().replace('\n', "\n\t"));
        Ok(format!("[{name}]\n{}", input::mapping(entries)?.iter().map(line).join("")))
    };
    input::mapping(value)?.iter().map(section).process_results(|mut sections| sections.join("\n").into())
}
