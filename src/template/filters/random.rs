//! Filters that make random choices. With a seed, their results are those of Python's `random.Random`.

use rand_mt::Mt;
use sha2::{Digest, Sha512};

use super::input::{self, type_error};
use super::{Filter, PluginCall};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.random"], &["start", "step", "seed"], random),
    Filter::new(&["ansible.builtin.shuffle"], &["seed"], shuffle),
    Filter::new(&["community.general.random_mac"], &["seed"], random_mac),
];

/// A source of random numbers. With a seed it is Python's Mersenne Twister, and without one it is secure enough for
/// passwords.
#[derive(Default)]
pub(crate) struct RandomSource(Option<Box<Mt>>);

impl RandomSource {
    pub(crate) fn new(seed: Option<&Value>) -> Result<Self> {
        let big_endian = match seed {
            None => return Ok(Self(None)),
            Some(Value::Int(number)) => number.unsigned_abs().to_be_bytes().to_vec(),
            Some(Value::Text(text)) => [text.as_bytes(), &Sha512::digest(text.as_bytes())].concat(),
            Some(other) => return Err(Error::new(format!("a seed must be text or a whole number, not `{other}`"))),
        };
        let zeros = big_endian.iter().take_while(|byte| **byte == 0).count().min(big_endian.len() - 1);
        let words =
            big_endian[zeros..].rchunks(4).map(|bytes| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte)));
        Ok(Self(Some(Box::new(Mt::new_with_key(words)))))
    }

    fn bits(&mut self, count: u32) -> u128 {
        (0..count).step_by(32).fold(0, |bits, done| {
            let word = self.0.as_mut().map_or_else(rand::random, |seeded| seeded.next_u32());
            bits | u128::from(word >> 32u32.saturating_sub(count - done)) << done
        })
    }

    /// A random number below `limit`, which must be at least 1.
    fn below(&mut self, limit: u128) -> u128 {
        loop {
            let drawn = self.bits(u128::BITS - limit.leading_zeros());
            if drawn < limit {
                return drawn;
            }
        }
    }

    pub(crate) fn choose<'a, T>(&mut self, items: &'a [T]) -> Result<&'a T> {
        if items.is_empty() {
            return Err(Error::new("there is nothing to choose from"));
        }
        Ok(&items[self.below(items.len() as u128) as usize])
    }

    pub(crate) fn text(&mut self, alphabet: &str, length: usize) -> Result<String> {
        let alphabet: Vec<char> = alphabet.chars().collect();
        (0..length).map(|_| self.choose(&alphabet)).collect()
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u128 + 1) as usize);
        }
    }
}

fn random(value: &Value, call: &PluginCall) -> Result<Value> {
    let mut random = RandomSource::new(call.seed("seed"))?;
    let start = call.integer("start")?.unwrap_or(0);
    let step = call.integer("step")?.filter(|step| *step != 0);
    let Value::Int(end) = value else {
        if start != 0 || step.is_some() {
            return Err(type_error("a number to go with `start` and `step`", value));
        }
        return random.choose(&input::items(value)?).cloned();
    };
    let start = i128::from(start);
    let step = i128::from(step.unwrap_or(1));
    let width = end.saturating_sub(start);
    if width.signum() != step.signum() {
        return Err(Error::new(format!("there is no number from {start} up to {end}")));
    }
    Ok((start + step * random.below(width.unsigned_abs().div_ceil(step.unsigned_abs())) as i128).into())
}

/// As in Ansible, this filter treats an empty seed or 0 as no seed.
fn shuffle(value: &Value, call: &PluginCall) -> Result<Value> {
    let Ok(mut items) = input::items(value).map(Vec::from) else { return Ok(value.clone()) };
    RandomSource::new(call.seed("seed").filter(|seed| seed.is_truthy()))?.shuffle(&mut items);
    Ok(items.into())
}

fn random_mac(value: &Value, call: &PluginCall) -> Result<Value> {
    let prefix = input::text(value)?.to_lowercase();
    let mut octets: Vec<_> = prefix.split(':').filter(|octet| !octet.is_empty()).collect();
    if octets.len() > 5 || !octets.iter().all(|octet| octet.len() == 2 && hex::decode(octet).is_ok()) {
        return Err(Error::new(format!("`{prefix}` is not the start of a MAC address, such as `52:54:00`")));
    }
    let ten_digits = 1 << 36..1 << 40;
    let drawn = RandomSource::new(call.seed("seed"))?.below(ten_digits.end - ten_digits.start) + ten_digits.start;
    let digits = format!("{drawn:x}");
    octets.extend((0..5).map(|index| &digits[index * 2..][..2]).take(6 - octets.len()));
    Ok(octets.join(":").into())
}
