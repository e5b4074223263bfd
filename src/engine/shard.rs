//! `--shard I/N`, which splits the hosts among several machines.

use std::str::FromStr;

use sha2::{Digest, Sha256};

/// One of `count` disjoint parts of the hosts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    /// Counted from 1.
    number: u64,
    count: u64,
}

impl Shard {
    /// Only the host's name decides, so shards agree even when each sees a slightly different inventory.
    pub(super) fn contains(self, host: &str) -> bool {
        let hash = Sha256::digest(host).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        hash % self.count + 1 == self.number
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read =
            |(number, count): (&str, &str)| Some(Self { number: number.parse().ok()?, count: count.parse().ok()? });
        let shard = text.split_once('/').and_then(read).filter(|shard| (1..=shard.count).contains(&shard.number));
        shard.ok_or("write I/N with I from 1 to N, such as 1/4")
    }
}
