//! `ios_acls`: manages access lists.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::acl_edit::{self, AclEntry};
use super::options::{self, STATES};
use super::{
    DeviceSnapshot, Resource, ResourceCommand, ResourceModel, ResourceState, acl_order, acl_rule, acls_options,
    listed_and_sent, option_items, option_text, syntax, top_level_blocks,
};
use crate::contract::{ParamKind, Spec};
use crate::device::config::without_log_notes;
use crate::map;
use crate::value::{Error, Map, Result, Value};

const HEADERS: &[&str] = &[
    "ip access-list standard {name} {afi=ipv4} {acl_type=standard}",
    "ip access-list extended {name} {afi=ipv4} {acl_type=extended}",
    "ipv6 access-list {name} {afi=ipv6}",
];

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_acls"],
        summary: "Manages the access lists of an IOS device.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(acls_options::CONFIG)), STATES)],
        ..options::IOS
    },
    show_command: None,
    model: &AclModel,
};

struct AclModel;

/// One access list, from the device or from the task.
struct Acl {
    /// The list's `afi`, `name` and `acl_type`.
    header: Map,
    entries: Vec<AclEntry>,
    /// The entries that `ios_acls` has no options for at all.
    unknown: Vec<String>,
}

/// Access lists by address family and name.
type AclsByName = BTreeMap<(String, String), Acl>;

impl ResourceModel for AclModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        let families = parse_acls(snapshot).into_iter().chunk_by(|((afi, _), _)| afi.clone());
        let family = |(afi, lists): (_, itertools::Group<_, _, _>)| {
            map! { "afi" => afi, "acls" => lists.map(|(_, list): (_, Acl)| list.to_data()).collect::<Value>() }
        };
        families.into_iter().map(family).collect()
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let have = parse_acls(snapshot);
        let mut named = IndexMap::<_, Vec<_>>::new();
        for family in wanted {
            named.entry(option_text(family, "afi")).or_default().extend(option_items(family, "acls"));
        }
        let removals = |is_removed: &dyn Fn(&str, &str) -> bool| {
            have.iter()
                .filter(|((afi, name), _)| is_removed(afi, name))
                .map(|(_, list)| list.removal_command())
                .collect_vec()
        };
        let keys = named
            .iter()
            .flat_map(|(afi, lists)| lists.iter().map(move |list| (afi.clone(), option_text(list, "name"))));
        let keys: HashSet<_> = keys.collect();
        let has = |afi: &str, name: &str| keys.contains(&(afi.to_owned(), name.to_owned()));
        if state == ResourceState::Deleted {
            let is_named =
                |afi: &str, name: &str| named.get(afi).is_some_and(|lists| lists.is_empty() || has(afi, name));
            return Ok(removals(&|afi, name| named.is_empty() || is_named(afi, name)));
        }
        let overrides = state == ResourceState::Overridden;
        // A list is removed only after its successor is there.
        let listed_removals = |is_removed: &dyn Fn(&str, &str) -> bool| listed_and_sent(removals(is_removed), []);
        let mut lines = listed_removals(&|afi, _| overrides && !named.contains_key(afi));
        for (afi, lists) in &named {
            if let Some(name) = lists.iter().map(|list| option_text(list, "name")).duplicates().next() {
                return Err(Error::new(format!("the access list `{name}` is given twice")));
            }
            for list in lists {
                let name = option_text(list, "name");
                let old = have.get(&(afi.clone(), name.clone()));
                let edited = Acl::from_options(afi, list, old).and_then(|new| new.edit(state, old));
                lines.extend(
                    edited.map_err(|error| error.at(list.location()).context(format!("the access list `{name}`")))?,
                );
            }
            lines.extend(listed_removals(&|other, name| overrides && other == afi && !has(other, name)));
        }
        lines.extend(listed_and_sent([], removals(&|afi, name| overrides && !has(afi, name))));
        Ok(lines)
    }

    fn omissions(&self, snapshot: &DeviceSnapshot) -> Vec<String> {
        let of_list = |((_, name), list): ((_, String), Acl)| {
            let unread = list.entries.into_iter().map(|entry| entry.unread).filter(|unread| !unread.is_empty());
            let parts = unread.chain(list.unknown).unique().join("`, `");
            (!parts.is_empty())
                .then(|| format!("the data of the access list `{name}` lacks `{parts}`, which has no option"))
        };
        parse_acls(snapshot).into_iter().filter_map(of_list).collect()
    }
}

/// Parses the access lists in the configuration, both named ones and `access-list NUMBER` lines.
fn parse_acls(snapshot: &DeviceSnapshot) -> AclsByName {
    let mut lists = AclsByName::new();
    for (first, mut lines) in top_level_blocks(&snapshot.config) {
        let mut rest = first;
        let header = match syntax::take("access-list {name}", &mut rest) {
            Some(numbered) => {
                lines = vec![rest];
                type_by_number(&option_text(&numbered, "name"))
                    .map(|kind| map! { "name" => numbered.get("name"), "afi" => "ipv4", "acl_type" => kind })
            }
            None => HEADERS.iter().find_map(|form| syntax::read(form, first)),
        };
        let Some(header) = header else { continue };
        let key = (option_text(&header, "afi"), option_text(&header, "name"));
        let list = lists.entry(key).or_insert(Acl { header, entries: Vec::new(), unknown: Vec::new() });
        for line in lines {
            match list.parse_entry(&without_log_notes(line)) {
                Some(entry) => list.entries.push(entry),
                None if line.contains(" permit ") || line.contains(" deny ") => list.unknown.push(line.into()),
                None => {}
            }
        }
    }
    lists
}

/// The `acl_type` that the number of a numbered list implies.
fn type_by_number(name: &str) -> Option<&'static str> {
    match name.parse().ok()? {
        1..=99 | 1300..=1999 => Some("standard"),
        100..=199 | 2000..=2699 => Some("extended"),
        _ => None,
    }
}

impl Acl {
    /// Builds the list that the task asks for. `old` is the device's list of that name, whose type is the default.
    fn from_options(afi: &str, data: &Map, old: Option<&Self>) -> Result<Self> {
        let name = option_text(data, "name");
        let kind = data.get("acl_type").or_else(|| old?.header.get("acl_type")).map(Value::to_string);
        let kind = kind.unwrap_or_else(|| type_by_number(&name).unwrap_or("extended").into());
        if name.trim().is_empty() || (afi == "ipv6" && kind == "standard") {
            return Err(Error::new("a list needs a name, and only one for IPv4 can be `standard`"));
        }
        let header = map! { "name" => name, "afi" => afi, "acl_type" => kind };
        let mut list = Self { header, entries: Vec::new(), unknown: Vec::new() };
        for entry in option_items(data, "aces") {
            let mut entry = entry.clone();
            let number = entry.remove("sequence").and_then(|sequence| sequence.as_int());
            let remarks =
                entry.get("remarks").map_or(&[][..], Value::as_items).iter().map(|remark| format!("remark {remark}"));
            let texts = remarks.chain(acl_rule::write(&entry)?);
            let entries = texts.map(|text| list.new_entry(number, text.trim())).collect_vec();
            list.entries.extend(entries);
        }
        let sequences = acl_edit::effective_sequences(&list.entries).into_iter().zip(&list.entries);
        match sequences.filter(|(_, entry)| !entry.is_remark()).map(|(sequence, _)| sequence).duplicates().next() {
            Some(number) => Err(Error::new(format!("two entries have the sequence number {number}"))),
            None => Ok(list),
        }
    }

    fn parse_entry(&self, mut line: &str) -> Option<AclEntry> {
        let mut numbered =
            ["{number:int}", "sequence {number:int}"].iter().find_map(|form| syntax::take(form, &mut line));
        if line.starts_with("remark ") {
            return Some(self.new_entry(numbered.and_then(|found| found.get("number")?.as_int()), line));
        }
        let mut words = line.split_whitespace().collect_vec();
        if let Some(index) = words.windows(2).position(|pair| pair[0] == "sequence") {
            numbered = syntax::read("sequence {number:int}", &words.drain(index..index + 2).join(" "));
        }
        // Ansible lists an entry of a standard list with the `host` that the device leaves out.
        if self.is_standard() && words.get(1)?.contains('.') && !words.get(2).is_some_and(|next| next.contains('.')) {
            words.insert(1, "host");
        }
        let is_rule = ["permit", "deny", "evaluate"].contains(words.first()?);
        is_rule.then(|| self.new_entry(numbered.and_then(|found| found.get("number")?.as_int()), &words.join(" ")))
    }

    fn new_entry(&self, number: Option<i64>, text: &str) -> AclEntry {
        let is_remark = text.starts_with("remark ");
        let (canonical, unread) =
            if is_remark { (text.into(), String::new()) } else { acl_rule::canonical_text(text, self.is_standard()) };
        AclEntry { number, text: text.into(), canonical, unread }
    }

    fn is_standard(&self) -> bool {
        option_text(&self.header, "acl_type") == "standard"
    }

    fn header_line(&self) -> String {
        syntax::write_any(HEADERS, &self.header).unwrap_or_default()
    }

    fn removal_command(&self) -> ResourceCommand {
        ResourceCommand::top_level(format!("no {}", self.header_line()))
    }

    /// The commands that turn `old` into this list.
    fn edit(mut self, state: ResourceState, old: Option<&Self>) -> Result<Vec<ResourceCommand>> {
        let mut lines = Vec::new();
        if let Some(other) = old.filter(|old| old.is_standard() != self.is_standard()) {
            if state == ResourceState::Merged {
                return Err(Error::new("`merged` cannot change its `acl_type`").hint("use `replaced`"));
            }
            lines.push(other.removal_command());
        }
        let old = old.filter(|_| lines.is_empty());
        let have = old.map_or(&[][..], |old| &old.entries);
        if state != ResourceState::Merged {
            acl_edit::restore_unread(have, &mut self.entries);
        }
        let opened = |edits: Vec<String>| {
            let header = (old.is_none() || !edits.is_empty()).then(|| ResourceCommand::top_level(self.header_line()));
            header.into_iter().chain(edits.into_iter().map(ResourceCommand::nested)).collect_vec()
        };
        let numbered = |entry: &AclEntry, number| self.format_entry(entry, number);
        if state == ResourceState::Merged {
            let mut added = acl_edit::merge(have, &self.entries)?;
            let commands = |added: &[&AclEntry]| opened(added.iter().map(|new| numbered(new, new.number)).collect());
            let listed = commands(&added);
            // From the top down, a deny never takes effect before the permit above it.
            if added.iter().all(|entry| entry.number.is_some()) {
                added.sort_by_key(|entry| entry.number);
            }
            return Ok(listed_and_sent(listed, commands(&added)));
        }
        let listed = opened(acl_edit::replace(have, &self.entries, &numbered));
        if let Some(entry) = old.and_then(|old| old.unknown.first()).filter(|_| !listed.is_empty()) {
            return Err(Error::new(format!("no option says where its entry `{entry}` goes")).hint("use `net_config`"));
        }
        if have.is_empty() || listed.is_empty() {
            return Ok([lines, listed].concat());
        }
        let sent = acl_order::safe_commands(&self.header_line(), have, &self.entries)?;
        Ok(if sent.is_empty() { sent } else { listed_and_sent(listed, sent) })
    }

    fn format_entry(&self, entry: &AclEntry, number: Option<i64>) -> String {
        let Some(number) = number else { return entry.text.clone() };
        if option_text(&self.header, "afi") == "ipv4" || entry.is_remark() {
            return format!("{number} {}", entry.text);
        }
        // An IPv6 rule has its sequence number near its end, before these keywords.
        let is_later = |word: &str| ["fragments", "log", "log-input", "time-range"].contains(&word);
        let label = format!("sequence {number}");
        let mut words = entry.text.split(' ').collect_vec();
        words.insert(words.iter().position(|word| is_later(word)).unwrap_or(words.len()), &label);
        words.join(" ")
    }

    /// The list as `gathered` reports it.
    fn to_data(&self) -> Map {
        // Remarks that have no number are gathered as one last entry.
        let (unnumbered, numbered): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|entry| entry.is_remark() && entry.number.is_none());
        let groups = numbered.chunk_by(|one, next| one.is_remark() && one.number == next.number);
        let entry = |group: &[&AclEntry]| {
            let mut data = Map::from_iter(group[0].number.map(|number| ("sequence", number)));
            for entry in group {
                let more = match entry.text.strip_prefix("remark ") {
                    Some(remark) => map! { "remarks" => vec![remark] },
                    None => acl_rule::read(&entry.text, self.is_standard()).0,
                };
                syntax::merge_appending(&mut data, more);
            }
            data
        };
        let entries = groups.chain(Some(&unnumbered[..]).filter(|group| !group.is_empty())).map(entry).collect_vec();
        let mut data = self.header.clone();
        data.remove("afi");
        if !entries.is_empty() {
            data.insert("aces", entries);
        }
        data
    }
}
