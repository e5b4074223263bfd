//! First inputs and words, from the repository's own files.

use std::fs;
use std::path::Path;

pub fn file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).expect(path)
}

/// The files of the conformance cases in `directory` whose names end so.
pub fn case_files(directory: &str, ending: &str) -> Vec<String> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/conformance/cases").join(directory);
    let paths = runbook::internal::controller::try_files_under(&directory, 2).expect("the cases can be listed");
    let cases = Vec::from_iter(paths.iter().filter_map(|path| fs::read_to_string(path).ok()));
    let parts = cases.iter().flat_map(|case| case.split("\n-- ")).filter_map(|part| part.split_once(" --\n"));
    parts.filter(|(name, _)| name.ends_with(ending)).map(|(_, text)| format!("{text}\n")).collect()
}

/// Small inputs run faster, and make findings that are easier to read.
pub fn in_pieces(texts: &[String], lines: usize) -> Vec<String> {
    let pieces =
        |text: &String| Vec::from_iter(Vec::from_iter(text.lines()).chunks(lines).map(|chunk| chunk.join("\n")));
    texts.iter().flat_map(pieces).collect()
}

/// What follows `start` on each line that has it.
pub fn after(start: &str, texts: &[String]) -> Vec<String> {
    texts.iter().flat_map(|text| text.lines()).filter_map(|line| Some(line.split_once(start)?.1.into())).collect()
}

/// The words of the list, and those that try the handling of any text.
pub fn words(list: &str) -> Vec<String> {
    let characters = ["\r\n", "\t", "é", "😀", "İ", "ſ", "٣", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}"];
    let limits = [u16::MAX.into(), u32::MAX.into(), i64::MAX.into(), i64::MIN.into(), u64::MAX.into(), i128::MAX];
    list.split_whitespace().chain(characters).map(String::from).chain(limits.map(|limit| limit.to_string())).collect()
}
