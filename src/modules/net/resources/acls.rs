//! `ios_acls`.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::access_edit::{self, Entry};
use super::options::{self, STATES};
use super::{Line, Model, Resource, Shown, State, access_entry, acls_options, blocks, items, syntax, text};
use crate::contract::{ParamKind, Spec};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const HEADERS: &[&str] = &[
    "ip access-list standard {name} {afi=ipv4} {acl_type=standard}",
    "ip access-list extended {name} {afi=ipv4} {acl_type=extended}",
    "ipv6 access-list {name} {afi=ipv6}",
];

pub const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_acls"],
        summary: "Manages the access lists of an IOS device.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(acls_options::CONFIG)), STATES)],
        ..options::IOS
    },
    show: None,
    model: &AccessLists,
};

struct AccessLists;

struct List {
    /// Its `afi`, `name` and `acl_type`.
    header: Map,
    entries: Vec<Entry>,
}

/// By family and name.
type Lists = BTreeMap<(String, String), List>;

impl Model for AccessLists {
    fn read(&self, shown: &Shown) -> Value {
        let families = present(shown).into_iter().chunk_by(|((afi, _), _)| afi.clone());
        let family = |(afi, lists): (_, itertools::Group<_, _, _>)| {
            map! { "afi" => afi, "acls" => lists.map(|(_, list): (_, List)| list.data()).collect::<Value>() }
        };
        families.into_iter().map(family).collect()
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        let have = present(shown);
        let mut named = IndexMap::<_, Vec<_>>::new();
        wanted.iter().for_each(|family| named.entry(text(family, "afi")).or_default().extend(items(family, "acls")));
        let removals = |goes: &dyn Fn(&str, &str) -> bool| {
            have.iter().filter(|((afi, name), _)| goes(afi, name)).map(|(_, list)| list.removal()).collect_vec()
        };
        let keys = named.iter().flat_map(|(afi, lists)| lists.iter().map(move |it| (afi.clone(), text(it, "name"))));
        let keys: HashSet<_> = keys.collect();
        let has = |afi: &str, name: &str| keys.contains(&(afi.to_owned(), name.to_owned()));
        if state == State::Deleted {
            let is_named = |afi: &str, name: &str| named.get(afi).is_some_and(|it| it.is_empty() || has(afi, name));
            return Ok(removals(&|afi, name| named.is_empty() || is_named(afi, name)));
        }
        let overrides = state == State::Overridden;
        let mut lines = removals(&|afi, _| overrides && !named.contains_key(afi));
        for (afi, lists) in &named {
            if let Some(name) = lists.iter().map(|list| text(list, "name")).duplicates().next() {
                return Err(Error::new(format!("the access list `{name}` is given twice")));
            }
            for list in lists {
                let name = text(list, "name");
                let old = have.get(&(afi.clone(), name.clone()));
                let edited = List::wanted(afi, list, old).and_then(|new| new.edit(state, old));
                lines.extend(
                    edited.map_err(|error| error.at(list.location()).context(format!("the access list `{name}`")))?,
                );
            }
            lines.extend(removals(&|other, name| overrides && other == afi && !has(other, name)));
        }
        Ok(lines)
    }
}

fn present(shown: &Shown) -> Lists {
    let mut lists = Lists::new();
    for (first, mut lines) in blocks(&shown.config) {
        let mut rest = first;
        let header = match syntax::take("access-list {name}", &mut rest) {
            Some(numbered) => {
                lines = vec![rest];
                type_by_number(&text(&numbered, "name"))
                    .map(|kind| map! { "name" => numbered.get("name"), "afi" => "ipv4", "acl_type" => kind })
            }
            None => HEADERS.iter().find_map(|form| syntax::read(form, first)),
        };
        let Some(header) = header else { continue };
        let key = (text(&header, "afi"), text(&header, "name"));
        let list = lists.entry(key).or_insert(List { header, entries: Vec::new() });
        let entries = lines.into_iter().filter_map(|line| list.shown_entry(line)).collect_vec();
        list.entries.extend(entries);
    }
    lists
}

fn type_by_number(name: &str) -> Option<&'static str> {
    match name.parse().ok()? {
        1..=99 | 1300..=1999 => Some("standard"),
        100..=199 | 2000..=2699 => Some("extended"),
        _ => None,
    }
}

impl List {
    fn wanted(afi: &str, data: &Map, old: Option<&Self>) -> Result<Self> {
        let name = text(data, "name");
        let kind = data.get("acl_type").or_else(|| old?.header.get("acl_type")).map(Value::to_string);
        let kind = kind.unwrap_or_else(|| type_by_number(&name).unwrap_or("extended").into());
        if name.trim().is_empty() || (afi == "ipv6" && kind == "standard") {
            return Err(Error::new("a list needs a name, and only one for IPv4 can be `standard`"));
        }
        let mut list = Self { header: map! { "name" => name, "afi" => afi, "acl_type" => kind }, entries: Vec::new() };
        for entry in items(data, "aces") {
            let mut entry = entry.clone();
            let number = entry.remove("sequence").and_then(|it| it.as_int());
            let remarks = entry.get("remarks").map_or(&[][..], Value::as_items).iter().map(|it| format!("remark {it}"));
            let texts = remarks.chain(access_entry::write(&entry)?);
            let entries = texts.map(|text| list.entry(number, text.trim())).collect_vec();
            list.entries.extend(entries);
        }
        let places = access_edit::places(&list.entries).into_iter().zip(&list.entries);
        match places.filter(|(_, entry)| !entry.is_remark()).map(|(place, _)| place).duplicates().next() {
            Some(number) => Err(Error::new(format!("two entries have the sequence number {number}"))),
            None => Ok(list),
        }
    }

    fn shown_entry(&self, mut line: &str) -> Option<Entry> {
        let mut numbered = ["{number:int}", "sequence {number:int}"].iter().find_map(|it| syntax::take(it, &mut line));
        if line.starts_with("remark ") {
            return Some(self.entry(numbered.and_then(|it| it.get("number")?.as_int()), line));
        }
        let mut words = line.split_whitespace().collect_vec();
        if let Some(at) = words.windows(2).position(|pair| pair[0] == "sequence") {
            numbered = syntax::read("sequence {number:int}", &words.drain(at..at + 2).join(" "));
        }
        let is_rule = ["permit", "deny", "evaluate"].contains(words.first()?);
        is_rule.then(|| self.entry(numbered.and_then(|it| it.get("number")?.as_int()), &words.join(" ")))
    }

    fn entry(&self, number: Option<i64>, text: &str) -> Entry {
        let is_remark = text.starts_with("remark ");
        let meaning = if is_remark { text.into() } else { access_entry::meaning(text, self.is_standard()) };
        Entry { number, text: text.into(), meaning }
    }

    fn is_standard(&self) -> bool {
        text(&self.header, "acl_type") == "standard"
    }

    fn opening(&self) -> String {
        syntax::write_any(HEADERS, &self.header).unwrap_or_default()
    }

    fn removal(&self) -> Line {
        Line::top(format!("no {}", self.opening()))
    }

    /// The lines that make this list of the old one.
    fn edit(&self, state: State, old: Option<&Self>) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        if let Some(other) = old.filter(|old| old.is_standard() != self.is_standard()) {
            if state == State::Merged {
                return Err(Error::new("`merged` cannot change its `acl_type`").hint("use `replaced`"));
            }
            lines.push(other.removal());
        }
        let have = old.filter(|_| lines.is_empty()).map(|old| &old.entries[..]);
        let numbered = |entry: &Entry, number| self.numbered(entry, number);
        let edits = match state {
            State::Merged => access_edit::merge(have.unwrap_or_default(), &self.entries, &numbered)?,
            _ => access_edit::replace(have.unwrap_or_default(), &self.entries, &numbered),
        };
        if have.is_none() || !edits.is_empty() {
            lines.push(Line::top(self.opening()));
        }
        lines.extend(edits.into_iter().map(Line::inner));
        Ok(lines)
    }

    fn numbered(&self, entry: &Entry, number: Option<i64>) -> String {
        let Some(number) = number else { return entry.text.clone() };
        if text(&self.header, "afi") == "ipv4" || entry.is_remark() {
            return format!("{number} {}", entry.text);
        }
        // A rule for IPv6 has its number among its last words.
        let is_later = |word: &str| ["fragments", "log", "log-input", "time-range"].contains(&word);
        let (label, mut words) = (format!("sequence {number}"), entry.text.split(' ').collect_vec());
        words.insert(words.iter().position(|word| is_later(word)).unwrap_or(words.len()), &label);
        words.join(" ")
    }

    fn data(&self) -> Map {
        // Remarks that have no number are gathered as one last entry.
        let (loose, placed): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|it| it.is_remark() && it.number.is_none());
        let groups = placed.chunk_by(|one, next| one.is_remark() && one.number == next.number);
        let entry = |group: &[&Entry]| {
            let mut data = Map::from_iter(group[0].number.map(|number| ("sequence", number)));
            for entry in group {
                let more = match entry.text.strip_prefix("remark ") {
                    Some(remark) => map! { "remarks" => vec![remark] },
                    None => access_entry::read(&entry.text, self.is_standard()).0,
                };
                syntax::absorb(&mut data, more);
            }
            data
        };
        let entries = groups.chain(Some(&loose[..]).filter(|it| !it.is_empty())).map(entry).collect_vec();
        let mut data = self.header.clone();
        data.remove("afi");
        if !entries.is_empty() {
            data.insert("aces", entries);
        }
        data
    }
}
