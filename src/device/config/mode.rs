//! The commands of one configuration mode, as far as a platform's table knows them.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;

use super::grammar::Meaning;
use super::memo::Memo;

/// The first words of a command. `a|b` is a choice, `*` any word, `<n>` a number and `<ip>` an address.
/// In a setting, the words after an `=` are no part of its name.
#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(from = "String")]
pub struct Pattern {
    words: Vec<Vec<String>>,
    name_length: Option<usize>,
    /// A bit for each letter that it may start with, which rules most patterns out at once.
    initials: u32,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let words = text.split_whitespace().filter(|word| *word != "=");
        let words: Vec<Vec<_>> = words.map(|word| word.split('|').map(str::to_owned).collect()).collect();
        let bits = |choice: &String| if choice.starts_with(['*', '<']) { u32::MAX } else { initial(choice) };
        let initials = words.iter().take(1).flatten().map(bits).fold(0, |all, bits| all | bits);
        Self { words, name_length: text.split_whitespace().position(|word| word == "="), initials }
    }
}

/// The same for a capital and its small letter.
fn initial(word: &str) -> u32 {
    word.bytes().next().map_or(u32::MAX, |first| 1 << (first % 32))
}

impl Pattern {
    fn may_start(&self, words: &[&str]) -> bool {
        words.first().is_none_or(|first| self.initials & initial(first) != 0)
    }

    fn takes(&self, at: usize, word: &str) -> bool {
        self.words.get(at).into_iter().flatten().any(|choice| match choice.as_str() {
            "*" => true,
            "<n>" => word.parse::<u32>().is_ok(),
            "<ip>" => word.parse::<std::net::IpAddr>().is_ok(),
            keyword => keyword == word,
        })
    }

    fn keywords_at(&self, at: usize) -> impl Iterator<Item = &str> {
        self.words.get(at).into_iter().flatten().map(String::as_str).filter(|word| !word.starts_with(['*', '<']))
    }

    /// Whether they agree as far as both go.
    fn agrees(&self, words: &[&str]) -> bool {
        self.may_start(words) && words.iter().take(self.words.len()).enumerate().all(|(at, word)| self.takes(at, word))
    }

    fn begins(&self, words: &[&str]) -> bool {
        words.len() >= self.words.len() && self.agrees(words)
    }
}

/// All but `keywords` promise that the device shows the command whenever it is in force and not a default.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mode {
    /// Commands that open another mode.
    sections: IndexMap<Pattern, String>,
    /// The words that name a setting. A new value replaces the old.
    settings: Vec<Pattern>,
    /// Commands that add up.
    entries: Vec<Pattern>,
    /// Whole lines that hold while nothing is shown in their place.
    defaults: Vec<Pattern>,
    /// Further words, to spell abbreviations out and to tell which mode a line belongs to.
    keywords: Vec<Pattern>,
    /// The device puts a sequence number before each line.
    pub numbered: bool,
    /// What is typed before that number.
    pub before_number: String,
    /// A remark has the number of the entry that it describes.
    pub remarks_share_numbers: bool,
    #[serde(skip)]
    pub(super) meanings: Memo<Meaning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role<'a> {
    Section(&'a str),
    /// That many words are its name.
    Setting(usize),
    Entry,
    /// On unless its `no` form is shown.
    OnByDefault,
    Unknown,
}

impl Mode {
    fn described(&self) -> impl Iterator<Item = &Pattern> {
        self.sections.keys().chain(&self.settings).chain(&self.entries)
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.described().chain(&self.defaults).chain(&self.keywords)
    }

    /// Completes each word that starts exactly one of the keywords that can stand in its place.
    pub fn spell_out<'a>(&'a self, words: &mut [&'a str]) {
        let mut live = self.patterns().filter(|it| it.may_start(words)).collect_vec();
        for (at, word) in words.iter_mut().enumerate() {
            let starts = |keyword: &&str| keyword.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
            let fitting = live.iter().flat_map(|it| it.keywords_at(at)).filter(starts).collect_vec();
            let exact = fitting.iter().copied().find(|keyword| keyword.len() == word.len());
            let may_be_a_name = live.iter().any(|it| it.takes(at, "*"));
            let only = || fitting.iter().copied().all_equal_value().ok().filter(|_| !may_be_a_name);
            *word = exact.or_else(only).unwrap_or(word);
            live.retain(|pattern| pattern.takes(at, word));
        }
    }

    /// By the longest pattern that fits.
    pub fn role(&self, words: &[&str]) -> Role<'_> {
        let sections = self.sections.iter().map(|(pattern, mode)| (pattern, Role::Section(mode)));
        let settings = self
            .settings
            .iter()
            .map(|pattern| (pattern, Role::Setting(pattern.name_length.unwrap_or(pattern.words.len()))));
        let entries = self.entries.iter().map(|pattern| (pattern, Role::Entry));
        let fitting = sections.chain(entries).chain(settings).filter(|(pattern, _)| pattern.begins(words));
        match fitting.max_by_key(|(pattern, _)| pattern.words.len()) {
            Some((_, role)) => role,
            None if self.is_default(words) => Role::OnByDefault,
            None => Role::Unknown,
        }
    }

    pub fn is_default(&self, words: &[&str]) -> bool {
        self.defaults.iter().any(|pattern| pattern.words.len() == words.len() && pattern.agrees(words))
    }

    /// Whether the words name a whole family of known commands, as `ip prefix-list NAME` does.
    pub fn names_a_family(&self, words: &[&str]) -> bool {
        let ends_in_a_name =
            |pattern: &Pattern| pattern.words.len() > words.len() && pattern.takes(words.len() - 1, "*");
        !words.is_empty() && self.described().any(|pattern| pattern.agrees(words) && ends_in_a_name(pattern))
    }

    pub fn has(&self, words: &[&str]) -> bool {
        self.patterns().any(|pattern| pattern.begins(words))
    }
}
