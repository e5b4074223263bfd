//! Facts about disks and their partitions.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

/// The section `disks` has a line `PATH:VALUE` for each file. The section `disk-links` has a line for each link, with
/// the link's target.
pub(super) const DEVICES: FactCollector = FactCollector::optional(
    "devices hardware",
    r"part disks
(cd /sys/block && grep -H . */size */removable */device/vendor */device/model */device/serial */queue/rotational \
  */queue/scheduler */queue/logical_block_size */queue/discard_granularity */*/start */*/size)
part holders; (cd /sys/class/block && printf '%s\n' */holders/*)
part disk-links; (cd /dev/disk && stat -c %N by-id/* by-uuid/* by-label/*)",
    |sections| {
        let disks = block_device_paths(sections).filter(|path| !path.contains('/'));
        map! {
            "devices" => disks.map(|name| (name, disk_facts(name, sections))).collect::<Map>(),
            "device_links" => device_links(sections),
        }
    },
);

/// The masters of a device are those that hold it, such as the logical volumes on a partition.
const LINK_KINDS: [&str; 4] = ["id", "uuid", "label", "master"];

/// The path under `/sys/block` of each disk and partition.
fn block_device_paths(sections: &FactSections) -> impl Iterator<Item = &str> {
    sections.pairs("disks", ':').filter_map(|(path, _)| path.strip_suffix("/size"))
}

/// For each kind of link, the links of every device that has some.
fn device_links(sections: &FactSections) -> Map {
    let names = || block_device_paths(sections).filter_map(|path| path.rsplit('/').next());
    let of_kind =
        |kind| names().map(move |name| (name, links(kind, name, sections))).filter(|(_, links)| links.is_truthy());
    LINK_KINDS.iter().map(|kind| (format!("{kind}s"), of_kind(kind).collect::<Map>())).collect()
}

fn disk_facts(name: &str, sections: &FactSections) -> Map {
    let value = |file: &str| sections.value("disks", ':', &format!("{name}/{file}"));
    let sector_size = value("queue/logical_block_size").unwrap_or("512");
    let partitions = block_device_paths(sections).filter_map(|path| {
        let partition = path.strip_prefix(name)?.strip_prefix('/')?;
        let mut facts = volume_facts(path, partition, sections);
        facts.overlay(&map! {
            "start" => value(&format!("{partition}/start"))?,
            "sectorsize" => sector_size.parse::<u32>().ok(),
            "uuid" => links("uuid", partition, sections).as_items().first(),
        });
        Some((partition, facts))
    });
    let scheduler = value("queue/scheduler").and_then(|all| Some(all.split_once('[')?.1.split_once(']')?.0));
    let mut facts = map! {
        "vendor" => value("device/vendor"),
        "model" => value("device/model"),
        "virtual" => 1,
        "removable" => value("removable"),
        "rotational" => value("queue/rotational"),
        "support_discard" => value("queue/discard_granularity"),
        "scheduler_mode" => scheduler.unwrap_or_default(),
        "sectorsize" => sector_size,
        "partitions" => partitions.collect::<Map>(),
    };
    facts.extend(value("device/serial").map(|serial| ("serial".into(), serial.into())));
    facts.overlay(&volume_facts(name, name, sections));
    facts
}

/// The facts that disks and partitions share. The kernel counts in 512-byte sectors, whatever the disk's sector size.
fn volume_facts(path: &str, name: &str, sections: &FactSections) -> Map {
    const UNITS: [&str; 6] = ["Bytes", "KB", "MB", "GB", "TB", "PB"];
    let sectors = sections.value("disks", ':', &format!("{path}/size")).and_then(|count| count.parse::<u64>().ok());
    let bytes = sectors.unwrap_or_default().saturating_mul(512);
    let unit = (bytes.checked_ilog(1024).unwrap_or_default() as usize).min(UNITS.len() - 1);
    map! {
        "sectors" => sectors,
        "size" => format!("{:.2} {}", bytes as f64 / 1024_f64.powi(unit as i32), UNITS[unit]),
        "holders" => links("master", name, sections),
        "links" => LINK_KINDS.iter().map(|kind| (format!("{kind}s"), links(kind, name, sections))).collect::<Map>(),
    }
}

fn links(kind: &str, name: &str, sections: &FactSections) -> Value {
    if kind == "master" {
        let holders = sections.text("holders").lines();
        return holders.filter_map(|line| line.strip_prefix(name)?.strip_prefix("/holders/")).collect();
    }
    let link = |line: &str| {
        let (link, target) = line.split_once(" -> ")?;
        let link = link.trim_matches('\'').strip_prefix("by-")?.strip_prefix(kind)?.strip_prefix('/')?;
        (target.trim_matches('\'').rsplit('/').next() == Some(name)).then(|| link.to_owned())
    };
    sections.text("disk-links").lines().filter_map(link).collect()
}
