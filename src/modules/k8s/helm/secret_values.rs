//! Remembers which of a revision's values are secret, for the run that replaces them and no longer knows their source.
//!
//! A label has no room for their paths, so it holds a Bloom filter of them. That may take a public value for a secret,
//! but never the reverse, and it tells nothing about the values themselves.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::cluster::Json;
use crate::cluster::helm::ListedRelease;
use crate::controller::Secrets;
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::gitops::fields::scalar_text;

/// As many as fit into a label, in hexadecimal.
const FILTER_BYTES: usize = 31;
const BITS_PER_PATH: usize = 3;

/// The label for a revision with these values.
pub(super) fn label_for(values: &Json, secrets: &Secrets) -> String {
    let mut filter = [0; FILTER_BYTES];
    for (path, _) in texts_by_path(values).iter().filter(|(_, text)| !secrets.find(text).is_empty()) {
        for (byte, bit) in bits_of(path) {
            filter[byte] |= bit;
        }
    }
    hex::encode(filter)
}

/// Adds to `secrets` those of the `stored` revision's values that were secret, and that the `new` ones do not keep.
pub(super) fn recall(stored: &ListedRelease, [old, new]: [&Json; 2], secrets: &Secrets) -> ChartSecrets {
    let mut filter = [0; FILTER_BYTES];
    if hex::decode_to_slice(stored.secret_values(), &mut filter).is_err() {
        return ChartSecrets::Absent;
    }
    let (mut leaving, new) = (texts_by_path(old), texts_by_path(new));
    leaving
        .retain(|path, text| new.get(path) != Some(text) && bits_of(path).all(|(byte, bit)| filter[byte] & bit != 0));
    let is_rotation = leaving.keys().all(|path| new.get(path).is_some_and(|text| !secrets.find(text).is_empty()));
    for text in leaving.values() {
        secrets.add(text);
    }
    if is_rotation { ChartSecrets::Absent } else { ChartSecrets::Gone }
}

fn bits_of(path: &str) -> impl Iterator<Item = (usize, u8)> + use<> {
    let positions = Sha256::digest(path).into_iter().map(|byte| usize::from(byte) % (FILTER_BYTES * 8));
    positions.take(BITS_PER_PATH).map(|position| (position / 8, 1 << (position % 8)))
}

/// The keys, the texts and the numbers.
fn texts_by_path(values: &Json) -> HashMap<String, String> {
    let (mut texts, mut pending) = (HashMap::new(), vec![(String::new(), values)]);
    while let Some((path, value)) = pending.pop() {
        match value {
            Json::Object(fields) => {
                texts.extend(fields.keys().map(|key| (format!("key {path}/{key}"), key.clone())));
                pending.extend(fields.iter().map(|(key, inner)| (format!("{path}/{key}"), inner)));
            }
            Json::Array(list) => {
                pending.extend(list.iter().enumerate().map(|(at, item)| (format!("{path}/{at}"), item)));
            }
            Json::String(_) | Json::Number(_) => texts.extend([(path, scalar_text(value))]),
            Json::Bool(_) | Json::Null => {}
        }
    }
    texts
}
