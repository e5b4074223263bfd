//! The commands of one configuration mode, as far as a platform's table knows them.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;

use super::cache::TextCache;
use super::grammar::ParsedLine;

/// A pattern for the first words of a command. `a|b` is a choice, `*` any word, `<n>` a number and `<ip>` an address.
/// In a setting, the words after an `=` are not part of the setting's name.
#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(from = "String")]
pub(super) struct CommandPattern {
    words: Vec<Vec<String>>,
    name_length: Option<usize>,
    /// One bit for each letter that a matching command may start with. This rules out most patterns quickly.
    initials: u32,
}

impl From<String> for CommandPattern {
    fn from(text: String) -> Self {
        let words = text.split_whitespace().filter(|word| *word != "=");
        let words: Vec<Vec<_>> = words.map(|word| word.split('|').map(str::to_owned).collect()).collect();
        let bits = |choice: &String| if choice.starts_with(['*', '<']) { u32::MAX } else { initial_bit(choice) };
        let initials = words.iter().take(1).flatten().map(bits).fold(0, |all, bits| all | bits);
        Self { words, name_length: text.split_whitespace().position(|word| word == "="), initials }
    }
}

/// The bit for a word's first letter, which is the same in upper and lower case.
fn initial_bit(word: &str) -> u32 {
    word.bytes().next().map_or(u32::MAX, |first| 1 << (first % 32))
}

impl CommandPattern {
    fn may_match(&self, words: &[&str]) -> bool {
        words.first().is_none_or(|first| self.initials & initial_bit(first) != 0)
    }

    fn matches_word(&self, at: usize, word: &str) -> bool {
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

    /// Whether the pattern and `words` match for the length of the shorter of the two.
    fn matches_common_prefix(&self, words: &[&str]) -> bool {
        self.may_match(words)
            && words.iter().take(self.words.len()).enumerate().all(|(at, word)| self.matches_word(at, word))
    }

    fn matches_whole(&self, words: &[&str]) -> bool {
        self.words.len() == words.len() && self.matches_common_prefix(words)
    }

    pub(super) fn word_count(&self) -> usize {
        self.words.len()
    }

    pub(super) fn is_prefix_of(&self, words: &[&str]) -> bool {
        words.len() >= self.words.len() && self.matches_common_prefix(words)
    }
}

/// The commands of one configuration mode, such as the top level or an interface.
///
/// Listing a command in any field but `keywords` promises that the device shows the command whenever it is in effect
/// and is not a default.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ConfigMode {
    /// Commands that open another mode, each with the name of that mode.
    sections: IndexMap<CommandPattern, String>,
    /// The words that name a setting. A new value replaces the old.
    settings: Vec<CommandPattern>,
    /// Commands that attach a named list or policy. A new one replaces the old one for the same direction.
    bindings: Vec<CommandPattern>,
    /// Commands that accumulate: a new one does not replace an earlier one.
    entries: Vec<CommandPattern>,
    /// Whole lines that are in effect while the device shows nothing in their place, on every model and whatever else
    /// is configured.
    defaults: Vec<CommandPattern>,
    /// Whole lines that most devices hide. Their absence proves nothing, so they are sent.
    usual_defaults: Vec<CommandPattern>,
    /// Other known commands. They are used only to expand abbreviations and to decide which mode a line belongs to.
    keywords: Vec<CommandPattern>,
    /// Whether the device puts a sequence number before each line.
    pub numbered: bool,
    /// The text that is typed before a sequence number.
    pub before_number: String,
    /// Whether a remark has the sequence number of the entry that it describes.
    pub remarks_share_numbers: bool,
    #[serde(skip)]
    pub(super) typed_cache: TextCache<ParsedLine>,
    #[serde(skip)]
    pub(super) shown_cache: TextCache<ParsedLine>,
}

/// How a line behaves when it is entered, according to the platform's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ConfigLineKind<'a> {
    /// Opens a section in the named mode.
    Section(&'a str),
    /// Replaces an earlier value of the same setting. The number is how many words make up the setting's name.
    Setting(usize),
    /// Like a setting whose name also has the direction, which comes after the value.
    Binding(usize),
    /// Is added beside the other lines of its kind.
    Additive,
    /// Is in effect unless the device shows its `no` form.
    OnByDefault,
    Unknown,
}

impl ConfigLineKind<'_> {
    pub(super) fn is_setting(self) -> bool {
        matches!(self, Self::Setting(_) | Self::Binding(_))
    }
}

impl ConfigMode {
    fn classified_patterns(&self) -> impl Iterator<Item = &CommandPattern> {
        self.sections.keys().chain(&self.settings).chain(&self.bindings).chain(&self.entries)
    }

    fn patterns(&self) -> impl Iterator<Item = &CommandPattern> {
        self.classified_patterns().chain(&self.defaults).chain(&self.usual_defaults).chain(&self.keywords)
    }

    /// Expands each word that abbreviates exactly one of the keywords that are valid at its position.
    pub(super) fn expand_abbreviations<'a>(&'a self, words: &mut [&'a str]) {
        let mut candidates = self.patterns().filter(|pattern| pattern.may_match(words)).collect_vec();
        for (at, word) in words.iter_mut().enumerate() {
            // `30` is no abbreviation of a default value of `300`.
            let is_whole = *word == "default" || word.starts_with(|first: char| first.is_ascii_digit());
            let starts = |keyword: &&str| {
                keyword.get(..word.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(word))
                    && (!is_whole || keyword.len() == word.len())
            };
            let fitting = candidates.iter().flat_map(|pattern| pattern.keywords_at(at)).filter(starts).collect_vec();
            let exact = fitting.iter().copied().find(|keyword| keyword.len() == word.len());
            let may_be_a_name = candidates.iter().any(|pattern| pattern.matches_word(at, "*"));
            let only = || fitting.iter().copied().all_equal_value().ok().filter(|_| !may_be_a_name);
            *word = exact.or_else(only).unwrap_or(word);
            candidates.retain(|pattern| pattern.matches_word(at, word));
        }
    }

    /// Classifies a command by the longest pattern that matches it.
    pub(super) fn classify(&self, words: &[&str]) -> ConfigLineKind<'_> {
        let sections = self.sections.iter().map(|(pattern, mode)| (pattern, ConfigLineKind::Section(mode)));
        let settings = self
            .settings
            .iter()
            .map(|pattern| (pattern, ConfigLineKind::Setting(pattern.name_length.unwrap_or(pattern.words.len()))));
        let entries = self.entries.iter().map(|pattern| (pattern, ConfigLineKind::Additive));
        let bindings = self.bindings.iter().map(|pattern| (pattern, ConfigLineKind::Binding(pattern.words.len())));
        let fitting =
            sections.chain(entries).chain(settings).chain(bindings).filter(|(pattern, _)| pattern.is_prefix_of(words));
        match fitting.max_by_key(|(pattern, _)| pattern.words.len()) {
            Some((_, role)) => role,
            None if self.is_default(words) => ConfigLineKind::OnByDefault,
            None => ConfigLineKind::Unknown,
        }
    }

    pub(super) fn is_default(&self, words: &[&str]) -> bool {
        self.is_certain_default(words) || self.usual_defaults.iter().any(|pattern| pattern.matches_whole(words))
    }

    pub(super) fn is_certain_default(&self, words: &[&str]) -> bool {
        self.defaults.iter().any(|pattern| pattern.matches_whole(words))
    }

    pub(super) fn opens_section(&self, words: &[&str]) -> bool {
        self.sections.keys().any(|pattern| pattern.matches_whole(words))
    }

    /// How many words the command shares with every line that its `no` form could remove, as far as the table says.
    pub(super) fn family_length(&self, words: &[&str]) -> usize {
        let fitting = self.classified_patterns().filter(|pattern| pattern.is_prefix_of(words));
        fitting.map(|pattern| pattern.name_length.unwrap_or(pattern.words.len())).min().unwrap_or(words.len())
    }

    /// Whether `words` name a whole family of known commands, as `ip prefix-list NAME` does.
    pub(super) fn names_a_family(&self, words: &[&str]) -> bool {
        let ends_in_a_name =
            |pattern: &CommandPattern| pattern.words.len() > words.len() && pattern.matches_word(words.len() - 1, "*");
        !words.is_empty()
            && self.classified_patterns().any(|pattern| pattern.matches_common_prefix(words) && ends_in_a_name(pattern))
    }

    pub(super) fn knows_command(&self, words: &[&str]) -> bool {
        self.patterns().any(|pattern| pattern.is_prefix_of(words))
    }
}
