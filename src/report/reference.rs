//! Generates the Markdown module reference in `docs/modules` from the modules' `Spec`s.

use indexmap::IndexMap;
use itertools::Itertools;

use super::module_docs::{describe_rules, inner_options, option_attributes, quote_names};
use crate::contract::{Param, Spec};
use crate::modules::{FAMILIES, Family};

const NOTICE: &str = "<!-- `make reference` writes this file from the modules' declarations. -->";
/// Replacing a smaller set of options with a link would save no space.
const MIN_SHARED_SET_SIZE: usize = 3;

/// Each file's name and text.
pub(crate) fn files() -> impl Iterator<Item = (String, String)> {
    let pages = FAMILIES.iter().map(|family| (file_name(family), page(family)));
    let all = [("README.md".into(), index())].into_iter().chain(pages);
    all.map(|(name, text)| (name, format!("{NOTICE}\n\n{text}\n")))
}

fn file_name(family: &Family) -> String {
    format!("{}.md", family.name.to_lowercase())
}

fn specs(family: &Family) -> Vec<&'static Spec> {
    family.entries().map(|entry| entry.spec).sorted_by_key(|spec| spec.short_name()).collect()
}

fn index() -> String {
    let rows = FAMILIES.iter().map(|family| {
        let file = file_name(family);
        let links = specs(family).iter().map(|spec| format!("[`{0}`]({file}#{0})", spec.short_name())).join(", ");
        row(&[&format!("[{}]({file})", family.name), &links])
    });
    let about = "These modules are native. `runbook doc NAME` shows the same for one of them. Any other module, and a\n\
        task with an option that is not supported, [runs through Ansible](../hosts.md#everything-else-runs-through-ansible).";
    format!("# Modules\n\n{about}\n\n{}", table(&["Family", "Modules"], rows.collect()))
}

fn page(family: &Family) -> String {
    let specs = specs(family);
    let shared = SharedSets::of(&specs);
    let modules = specs.iter().map(|spec| module_section(spec, &shared));
    [format!("# {} modules", family.name)].into_iter().chain(modules).chain(shared.sections()).join("\n\n")
}

fn module_section(spec: &Spec, shared: &SharedSets) -> String {
    let options = spec.params.iter().flat_map(|set| shared.rows_or_link(set, "")).collect();
    let results = spec.returns.iter().map(|(name, help)| row(&[&format!("`{name}`"), help])).collect();
    let parts = [
        format!("## {}", spec.short_name()),
        format!("{}. Names: {}.", spec.summary.trim_end_matches('.'), quote_names(spec.names)),
        options_table(options),
        describe_rules(spec).join(" "),
        table(&["Result", "Holds"], results),
    ];
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}

/// The sets of options that a page would otherwise repeat, keyed by their content. Each set is printed once, at the end
/// of the page.
struct SharedSets(IndexMap<String, &'static [Param]>);

impl SharedSets {
    fn of(specs: &[&'static Spec]) -> Self {
        let mut uses = IndexMap::new();
        specs.iter().flat_map(|spec| spec.params).for_each(|set| count_uses(set, &mut uses));
        uses.retain(|_, (set, count)| *count > 1 && set.len() >= MIN_SHARED_SET_SIZE);
        Self(uses.into_iter().map(|(content, (set, _))| (content, set)).collect())
    }

    fn sections(&self) -> impl Iterator<Item = String> {
        let section = |(set, number)| format!("## Shared set {number}\n\n{}", options_table(self.rows(set, "")));
        self.0.values().copied().zip(1_usize..).map(section)
    }

    fn rows_or_link(&self, set: &[Param], prefix: &str) -> Vec<String> {
        let Some(index) = self.0.get_index_of(&set_key(set)) else { return self.rows(set, prefix) };
        let first =
            set.iter().take(MIN_SHARED_SET_SIZE - 1).map(|param| format!("`{prefix}{}`", param.name)).join(", ");
        vec![row(&[&format!("{first}, …"), "", &format!("See [shared set {0}](#shared-set-{0}).", index + 1)])]
    }

    fn rows(&self, set: &[Param], prefix: &str) -> Vec<String> {
        let with_inner = |param: &Param| {
            let name = format!("{prefix}{}", param.name);
            let refusal = if param.unsupported { "**Not supported.** " } else { "" };
            let own = row(&[&format!("`{name}`"), &option_attributes(param), &format!("{refusal}{}", param.help)]);
            [own].into_iter().chain(self.rows_or_link(inner_options(&param.kind), &format!("{name}.")))
        };
        set.iter().flat_map(with_inner).collect()
    }
}

fn set_key(set: &[Param]) -> String {
    format!("{set:?}")
}

fn count_uses(set: &'static [Param], uses: &mut IndexMap<String, (&'static [Param], usize)>) {
    let (_, count) = uses.entry(set_key(set)).or_insert((set, 0));
    *count += 1;
    if *count == 1 || set.len() < MIN_SHARED_SET_SIZE {
        for param in set {
            count_uses(inner_options(&param.kind), uses);
        }
    }
}

fn options_table(rows: Vec<String>) -> String {
    table(&["Option", "Takes", "Meaning"], rows)
}

/// A Markdown table, or an empty string if there are no rows.
fn table(heads: &[&str], rows: Vec<String>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("{}\n|{}\n{}", row(heads), "-|".repeat(heads.len()), rows.join("\n"))
}

fn row(cells: &[&str]) -> String {
    format!("| {} |", cells.iter().map(|cell| cell.replace('|', "\\|")).join(" | "))
}
