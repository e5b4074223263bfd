//! What the words of two lines say about them, where the platform's table says nothing.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, ipv4_mask_to_prefix};
use itertools::Itertools;

use super::grammar::{Grammar, ParsedLine};
use super::mode::ConfigLineKind;
use super::tree::ConfigNode;

/// The words of a line, in lower case. A network is one word without host bits, however it is written, as a device
/// clears those.
fn plain_words(text: &str) -> Vec<String> {
    let (words, mut plain) = (text.split_whitespace().collect_vec(), Vec::new());
    let mut at = 0;
    while let Some(word) = words.get(at) {
        let with_mask = || {
            let mask: Ipv4Addr = words.get(at + 1).filter(|word| is_mask(word))?.parse().ok()?;
            let length = ipv4_mask_to_prefix(if mask.octets()[0] == 0 { !mask } else { mask }).ok()?;
            Some(IpNet::from(Ipv4Net::new(word.parse().ok()?, length).ok()?))
        };
        let is_own_address = at > 0 && words[at - 1] == "address";
        let network = word.parse::<IpNet>().ok().or_else(with_mask).filter(|_| !is_own_address);
        at += 1 + usize::from(network.is_some() && !word.contains('/'));
        plain.push(network.map_or_else(|| word.to_ascii_lowercase(), |network| network.trunc().to_string()));
    }
    plain
}

pub(super) fn word_set(text: &str) -> BTreeSet<String> {
    plain_words(text).into_iter().collect()
}

fn is_mask(word: &str) -> bool {
    word.starts_with("255.") || word.starts_with("0.")
}

/// The addresses and networks that a line names. Masks are left out, because a device may show them in another form or
/// not at all.
pub(super) fn addresses(text: &str) -> Vec<IpAddr> {
    let words = plain_words(text).into_iter().filter(|word| !is_mask(word));
    words.filter_map(|word| word.split('/').next()?.parse().ok()).collect()
}

pub(super) fn common_word_count(one: &str, other: &str) -> usize {
    one.split(' ').zip(other.split(' ')).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
}

/// Whether the two lines may be values of one setting, as `logging buffered 4096` and `logging buffered 8192` are.
pub(super) fn may_be_one_setting(one: &ParsedLine, other: &ParsedLine) -> bool {
    let starts_value = |text: &str| {
        let mut rest = text.split(' ').skip(1);
        rest.next().is_none_or(|word| word.contains(|character: char| character.is_ascii_digit()))
            || rest.next().is_none()
    };
    let common = common_word_count(&one.text, &other.text);
    let has_same_name = match common {
        // The name of a peer says nothing about which of its options is meant.
        _ if one.text.starts_with("neighbor ") => common > 2,
        1 => starts_value(&one.text) && starts_value(&other.text),
        _ => common > 1,
    };
    let is_unknown = one.kind == ConfigLineKind::Unknown || other.kind == ConfigLineKind::Unknown;
    one.key() == other.key() || (is_unknown && has_same_name)
}

impl Grammar {
    /// Whether no device would show `other` for the typed line `one`.
    pub(super) fn surely_differ(&self, one: &ParsedLine, other: &ParsedLine) -> bool {
        let (ours, theirs) = (one.words(), other.words());
        let is_number = |word: &str| word.parse::<u64>().is_ok();
        let is_same_or_number = |(a, b): (&&str, &&str)| a == b || (is_number(a) && is_number(b));
        let mut their_addresses = addresses(&other.text).into_iter();
        let has_free_text = ours.iter().any(|word| self.is_free_text_keyword(word));
        one.negated != other.negated
            || (has_free_text && word_set(&one.text) != word_set(&other.text))
            || !addresses(&one.text).iter().all(|address| their_addresses.contains(address))
            || (ours.len() == theirs.len()
                && ours != theirs
                && !self.has_secret(one)
                && ours.iter().zip(&theirs).all(is_same_or_number))
    }

    /// Whether `shown` must be the device's form of `sent`, given that the device has accepted `sent` and lacks it.
    pub(super) fn is_evident_spelling(&self, shown: &ConfigNode, sent: &ConfigNode) -> bool {
        let (ours, theirs) = (word_set(&sent.parsed.text), word_set(&shown.parsed.text));
        // More words than were sent may be old options that the device has kept.
        let is_same_setting = sent.parsed.kind.is_setting()
            && sent.parsed.key() == shown.parsed.key()
            && shown.parsed.words().len() <= sent.parsed.words().len();
        !self.surely_differ(&sent.parsed, &shown.parsed)
            && ((ours == theirs && !matches!(sent.parsed.kind, ConfigLineKind::Binding(_)))
                || is_same_setting
                || (!sent.children.is_empty() && ours.is_subset(&theirs))
                || self.may_be_encrypted_form(&shown.parsed, &sent.parsed))
    }

    /// Whether the `shown` lines prove that `sent` is not in effect. A device hides many a line that is a default, but
    /// a default has no description, and no address but that of its peer.
    pub(super) fn is_refuted(&self, sent: &ConfigNode, shown: &[ConfigNode]) -> bool {
        let parsed = &sent.parsed;
        if parsed.is_action
            || self.is_unshown(parsed)
            || sent.banner.is_some()
            || self.word_list(&parsed.text).is_some()
        {
            return false;
        }
        if parsed.negated {
            return shown.iter().any(|node| !node.parsed.negated && node.parsed.text == parsed.text);
        }
        let is_peer_option = parsed.text.starts_with("neighbor ") && !parsed.text.contains(" remote-as ");
        let is_no_default = parsed.kind == ConfigLineKind::Additive
            || (!addresses(&parsed.text).is_empty() && !is_peer_option)
            || parsed.words().contains(&"description");
        let mut alike = shown.iter().filter(|node| {
            may_be_one_setting(parsed, &node.parsed) || common_word_count(&parsed.text, &node.parsed.text) > 1
        });
        let has_other_value = alike.clone().any(|node| !node.parsed.negated && node.parsed.key() == parsed.key());
        (is_no_default || has_other_value) && alike.all(|node| self.surely_differ(parsed, &node.parsed))
    }
}
