//! Facts about mounted file systems and how full they are.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

/// Lists only the file systems that have a device or a server. One that does not respond is listed without sizes.
pub(super) const MOUNTS: FactCollector = FactCollector::optional(
    "mounts hardware",
    r#"part mounts
while read -r device folder type rest; do
  case $device in /* | *:/*) [ "$type" != none ] || continue ;; *) continue ;; esac
  printf '%s %s\n' "$device $folder $type $rest" \
    "$(patiently stat -f -c '%S %s %b %a %c %d' "$(printf %b "$folder")" </dev/null)"
done </proc/mounts
part uuids; lsblk --list --noheadings --paths --output NAME,UUID"#,
    |sections| map! { "mounts" => sections.text("mounts").lines().filter_map(|line| parse_mount(line, sections)).collect::<Value>() },
);

fn parse_mount(line: &str, sections: &FactSections) -> Option<Map> {
    let words: Vec<_> = line.split_whitespace().collect();
    let ([device, directory, kind, options], numbers) = words.split_first_chunk()?;
    let numbers: Vec<u64> = numbers.iter().filter_map(|number| number.parse().ok()).collect();
    let unescape = |text: &str| text.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\134", "\\");
    let mut mount = map! {
        "mount" => unescape(directory),
        "device" => unescape(device),
        "fstype" => *kind,
        "options" => *options,
        "dump" => numbers.first().copied(),
        "passno" => numbers.get(1).copied(),
        "uuid" => sections.value("uuids", ' ', device).unwrap_or("N/A"),
    };
    if let [_, _, fragment, block, blocks, free_blocks, inodes, free_inodes] = numbers[..] {
        mount.overlay(&map! {
            "size_total" => fragment.saturating_mul(blocks),
            "size_available" => fragment.saturating_mul(free_blocks),
            "block_size" => block,
            "block_total" => blocks,
            "block_available" => free_blocks,
            "block_used" => blocks.saturating_sub(free_blocks),
            "inode_total" => inodes,
            "inode_available" => free_inodes,
            "inode_used" => inodes.saturating_sub(free_inodes),
        });
    }
    Some(mount)
}
